"""A frozen model that also speaks ONNX's layouts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from recurra.frozen import Array, FrozenModel
from recurra.weights import Weights


class OnnxModel(FrozenModel):
    """One node. Its constant initial states and lengths, if it has any, are the defaults."""

    def __init__(self, weights: Weights, constants: Mapping[str, Array], threads: int) -> None:
        super().__init__(weights, threads=threads)
        self._lengths = constants.get("sequence_lens")
        states = [constants.get(name) for name in self._state_names()]
        if any(state is not None and state.any() for state in states):
            zeros = np.zeros((self.architecture.directions, 1, self.architecture.hidden_size))
            if self.batch_first:
                zeros = zeros.swapaxes(0, 1)
            self._initial = [
                self._swap_state(zeros + (0 if state is None else state)).astype(self.dtype)
                for state in states
            ]

    def run(
        self,
        X: ArrayLike,
        sequence_lens: ArrayLike | None = None,
        initial_h: ArrayLike | None = None,
        initial_c: ArrayLike | None = None,
    ) -> list[Array]:
        """As the node would: gives Y, Y_h and an LSTM's Y_c, all in ONNX's layouts."""
        h, c = (None if s is None else self._swap_state(s) for s in (initial_h, initial_c))
        is_lstm = self.architecture.cell == "lstm"
        if c is not None and not is_lstm:
            raise ValueError("initial_c is given, but only an LSTM has a cell state")
        y, state = self(X, (h, c) if is_lstm else h, sequence_lens)
        y = y.reshape(*y.shape[:2], self.architecture.directions, self.architecture.hidden_size)
        states = [self._swap_state(s) for s in (state if is_lstm else [state])]
        return [
            y if self.batch_first else y.swapaxes(1, 2),
            *(state.astype(self.dtype, copy=False) for state in states),
        ]

    def _state_names(self) -> tuple[str, ...]:
        return ("initial_h", "initial_c")[: 2 if self.architecture.cell == "lstm" else 1]

    def _swap_state(self, state: Any) -> Array:
        """Between ONNX's layout and ours, in either direction."""
        return np.swapaxes(state, 0, 1) if self.batch_first else np.asarray(state)
