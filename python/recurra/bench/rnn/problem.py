"""The weights and inputs that every contender gets for a case."""

from dataclasses import dataclass

import numpy as np

from recurra.bench.rnn.cases import GATES, RnnCase
from recurra.bench.suite import Array

WEIGHT_KINDS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


@dataclass(frozen=True)
class RnnProblem:
    """Time-major, with PyTorch's names and layouts.

    Inference gives `y` and the final states. Training gives `y`, `dx`, and each weight's gradient
    under the weight's name.
    """

    case: RnnCase
    weights: dict[str, Array]
    x: Array
    states: dict[str, Array]
    """The initial `h`, and `c` for an LSTM: (layers * directions, batch, hidden)."""
    lengths: Array
    dy: Array

    def direction_weights(self, layer: int, direction: int) -> list[Array]:
        return [self.weights[name] for name in weight_names(layer, direction)]

    def valid_steps(self) -> Array:
        """A mask of shape (time, batch, 1)."""
        return np.arange(self.case.time)[:, None, None] < self.lengths[:, None]


def weight_names(layer: int, direction: int) -> list[str]:
    return [f"{kind}_l{layer}{'_reverse' if direction else ''}" for kind in WEIGHT_KINDS]


def make_problem(case: RnnCase) -> RnnProblem:
    random = np.random.default_rng(1)

    def uniform(*shape: int, bound: float = 1.0) -> Array:
        return (random.random(shape, np.float32) - 0.5) * (2 * bound)

    rows = GATES[case.cell] * case.hidden
    weights = {}
    for layer in range(case.layers):
        shapes = [(rows, case.layer_input(layer)), (rows, case.hidden), (rows,), (rows,)]
        for direction in range(case.directions):
            for name, shape in zip(weight_names(layer, direction), shapes, strict=True):
                weights[name] = uniform(*shape, bound=case.hidden**-0.5)
    state_shape = (case.layers * case.directions, case.batch, case.hidden)
    return RnnProblem(
        case=case,
        weights=weights,
        x=uniform(case.time, case.batch, case.input),
        states={name: uniform(*state_shape) for name in ("hc" if case.cell == "lstm" else "h")},
        lengths=case.lengths(),
        dy=uniform(case.time, case.batch, case.directions * case.hidden),
    )
