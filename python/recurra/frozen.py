"""Inference on NumPy arrays, with weights that are copied and packed once."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from recurra import _core
from recurra.weights import Entry, Weights, from_flax, from_keras, from_torch

Array = NDArray[Any]
State = Any
"""h, or for an LSTM the pair (h, c). Each is (layers * directions, batch, size)."""
Rows = int | slice | ArrayLike | None

_DTYPES = (np.float32, np.float64, np.float16)


def freeze(
    source: Any,
    *,
    batch_first: bool | None = None,
    dtype: DTypeLike | None = None,
    threads: int = 0,
) -> "FrozenModel":
    """Copies and packs a recurrent layer's weights. Later changes to the source have no effect.

    Args:
        source: A PyTorch layer, cell or state dict; a Keras layer; a Flax NNX module; or any
            `recurra.weights.Weights`.
        batch_first: Whether sequences are (batch, time, input). By default, as in the source.
        dtype: float32, float64 or float16. By default the weights' own, and float32 for bfloat16.
        threads: The most threads for one call; 0 for OpenMP's default.
    """
    return FrozenModel(_read(source), batch_first=batch_first, dtype=dtype, threads=threads)


class FrozenModel:
    """A stack of recurrent layers that never changes, and that threads may share. See `freeze`."""

    def __init__(
        self,
        weights: Weights,
        *,
        batch_first: bool | None = None,
        dtype: DTypeLike | None = None,
        threads: int = 0,
    ) -> None:
        if dtype is None:
            own = weights.entries[0].weight_hh.dtype
            dtype = np.float32 if own.name == "bfloat16" else own.name
        self.architecture = weights.architecture
        self.batch_first = weights.batch_first if batch_first is None else bool(batch_first)
        self.dtype = np.dtype(dtype)
        self.threads = threads
        if self.dtype not in _DTYPES:
            raise _core.ArgumentTypeError(
                f"dtype is {self.dtype}; expected float32, float64 or float16"
            )
        entries = [
            Entry(*(None if array is None else np.asarray(array, self.dtype) for array in entry))
            for entry in weights.entries
        ]
        self._native = _core.FrozenModel(self.architecture, entries)
        self._flip_output = weights.flip_output
        # A default for each part of the state, for every sequence or for each; empty for zeros.
        self._initial: list[Array] = []
        self._lengths: Array | None = None  # A default too.

    def __call__(
        self,
        x: ArrayLike,
        state: State = None,
        lengths: ArrayLike | None = None,
        *,
        resets: ArrayLike | None = None,
    ) -> tuple[Array, State]:
        """Gives the output and the final state of whole sequences, shaped as PyTorch's are.

        Args:
            x: (time, batch, input), or (batch, time, input) if `batch_first`; or one sequence,
                (time, input), whose state then has no batch axis.
            state: The initial one; zeros by default.
            lengths: Each sequence's number of steps. The output is 0 past it.
            resets: A boolean mask over time and batch. True restarts the state from zero.
        """
        h, c = _split(state, self.architecture.cell)
        x = np.asarray(x)
        batch_axis = 0 if self.batch_first else 1
        if unbatched := x.ndim == 2:
            x, resets = _with_axis(x, batch_axis), _with_axis(resets, batch_axis)
            h, c = _with_axis(h, -2), _with_axis(c, -2)
            lengths = None if lengths is None else np.atleast_1d(lengths)
        if lengths is None and self._lengths is not None and x.ndim == 3:
            lengths = self._lengths.repeat(x.shape[batch_axis] if self._lengths.size == 1 else 1)
        if self._initial and x.ndim == 3:
            defaults = self._initial_state(x.shape[batch_axis])
            h, c = defaults[0] if h is None else h, defaults[1] if c is None else c
        y, h, c = self._native.run(x, h, c, lengths, resets, self.batch_first, self.threads)
        if self._flip_output:
            y = np.flip(y, 1 - batch_axis)
        if unbatched:
            y, h, c = y.squeeze(batch_axis), h[:, 0], None if c is None else c[:, 0]
        return y, h if c is None else (h, c)

    def stream(self, batch_size: int = 1, *, threads: int | None = None) -> "Stream":
        """A fresh state for each of `batch_size` independent sequences."""
        return Stream(self, batch_size, self.threads if threads is None else threads)

    def _initial_state(self, batch_size: int) -> list[Any]:
        """h and c, with None for zeros."""
        for part in self._initial:
            if part.shape[1] not in (1, batch_size):
                raise _core.ArgumentError(
                    f"the batch is {batch_size}; the model's initial state has {part.shape[1]} rows"
                )
        return [
            *(part.repeat(batch_size // part.shape[1], 1) for part in self._initial),
            None,
            None,
        ]

    def __repr__(self) -> str:
        usual = type(self.architecture)
        options = [
            f"{name}={value!r}"
            for name, value in vars(self.architecture).items()
            if value != getattr(usual, name, None)
        ]
        return f"FrozenModel({', '.join(options)}, batch_first={self.batch_first}, {self.dtype})"


class Stream(_core.Stream):
    """Carries the states of a batch of sequences, its rows, from one `step` to the next.

    `rows` is whatever indexes a NumPy axis: a number, a list, a slice or a mask. None means all.
    """

    def __init__(self, model: FrozenModel, batch_size: int, threads: int) -> None:
        super().__init__(model._native, batch_size, model.batch_first, threads)
        self.model = model
        self.batch_size = batch_size
        self._initial = model._initial_state(batch_size)
        self.reset()

    def reset(self, rows: Rows = None) -> None:
        """Starts the rows afresh."""
        index = _index(rows)
        for own, initial in zip(self._arrays(), self._initial, strict=False):
            own[index] = 0 if initial is None else initial[index]

    def get_state(self, rows: Rows = None) -> State:
        """A copy of the rows' state. One row's has no batch axis."""
        copies = tuple(own[_index(rows)].copy() for own in self._arrays())
        return copies if len(copies) == 2 else copies[0]

    def set_state(self, state: State, rows: Rows = None) -> None:
        """Takes what `get_state` gives for as many rows."""
        index, arrays = _index(rows), self._arrays()
        given = [np.asarray(part) for part in _split(state, self.model.architecture.cell)]
        for name, own, new in zip("hc", arrays, given, strict=False):
            if new.dtype.kind != "f":
                raise _core.ArgumentTypeError(f"{name} is {new.dtype}; expected {own.dtype}")
            if new.shape != (expected := own[index].shape):
                raise _core.ArgumentError(f"{name} is {list(new.shape)}; expected {list(expected)}")
        for own, new in zip(arrays, given, strict=False):
            own[index] = new

    state = property(get_state, set_state, doc="A copy of every row's state; assign to replace it.")

    def _arrays(self) -> list[Array]:
        return [array for array in self._state() if array is not None]


def _read(source: Any) -> Weights:
    if isinstance(source, Weights):
        return source
    if isinstance(source, Mapping):
        return from_flax(source) if "params" in source else from_torch(source)
    packages = {base.__module__.partition(".")[0] for base in type(source).__mro__}
    # Keras comes first, because its layers derive from their backend's modules.
    for package, reader in (("keras", from_keras), ("flax", from_flax), ("torch", from_torch)):
        if package in packages:
            return reader(source)
    raise _core.ArgumentTypeError(
        f"cannot freeze a {type(source).__name__}; expected a recurrent layer of PyTorch, Keras "
        "or Flax, a state dict, or a recurra.weights.Weights"
    )


def _split(state: State, cell: str) -> tuple[Any, Any]:
    if state is None or cell != "lstm":
        return state, None
    if not isinstance(state, tuple | list) or len(state) != 2:
        raise _core.ArgumentTypeError(
            f"state is a {type(state).__name__}; expected an LSTM's pair (h, c)"
        )
    return state[0], state[1]


def _with_axis(array: ArrayLike | None, axis: int) -> Any:
    return None if array is None else np.expand_dims(array, axis)


def _index(rows: Rows) -> tuple[slice, Any]:
    return slice(None), slice(None) if rows is None else rows
