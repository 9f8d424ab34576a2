"""Plain NumPy layers and their gradients, which every contender must match before it is timed."""

from collections.abc import Callable, Sequence

import numpy as np

from recurra.bench.rnn.problem import RnnProblem, weight_names
from recurra.bench.suite import Array, Expected, Mode

TOLERANCE = 1e-4
"""Float32 rounding gives about 1e-6, and bfloat16 products about 3e-3."""
RELU_GRADIENT_TOLERANCE = 1e-2
"""Rounding flips the slope of the odd unit whose input is next to zero."""

States = list[Array]
StepBackward = Callable[[States], tuple[Array, Array, States]]
"""Takes the new states' gradients; gives those of the two sums and of the old states."""


def _sigmoid(x: Array) -> Array:
    return 0.5 * np.tanh(0.5 * x) + 0.5


def _lstm(from_x: Array, from_h: Array, old: States) -> tuple[States, StepBackward]:
    i, f, g, o = np.split(from_x + from_h, 4, axis=1)
    i, f, g, o = _sigmoid(i), _sigmoid(f), np.tanh(g), _sigmoid(o)
    c = f * old[1] + i * g
    tanh_c = np.tanh(c)

    def backward(d_new: States) -> tuple[Array, Array, States]:
        dh = d_new[0]
        dc = d_new[1] + dh * o * (1 - tanh_c**2)
        di, df = dc * g * i * (1 - i), dc * old[1] * f * (1 - f)
        d_sum = np.hstack([di, df, dc * i * (1 - g**2), dh * tanh_c * o * (1 - o)])
        return d_sum, d_sum, [np.zeros_like(dh), dc * f]

    return [o * tanh_c, c], backward


def _gru(from_x: Array, from_h: Array, old: States) -> tuple[States, StepBackward]:
    (xr, xz, xn), (hr, hz, hn) = np.split(from_x, 3, axis=1), np.split(from_h, 3, axis=1)
    r, z = _sigmoid(xr + hr), _sigmoid(xz + hz)
    n = np.tanh(xn + r * hn)

    def backward(d_new: States) -> tuple[Array, Array, States]:
        dh = d_new[0]
        dn = dh * (1 - z) * (1 - n**2)
        dr, dz = dn * hn * r * (1 - r), dh * (old[0] - n) * z * (1 - z)
        return np.hstack([dr, dz, dn]), np.hstack([dr, dz, dn * r]), [dh * z]

    return [n + z * (old[0] - n)], backward


def _elman(h: Array, slope: Array) -> tuple[States, StepBackward]:
    return [h], lambda d_new: (d_new[0] * slope, d_new[0] * slope, [np.zeros_like(h)])


def _tanh(from_x: Array, from_h: Array, old: States) -> tuple[States, StepBackward]:
    h = np.tanh(from_x + from_h)
    return _elman(h, 1 - h**2)


def _relu(from_x: Array, from_h: Array, old: States) -> tuple[States, StepBackward]:
    h = np.maximum(from_x + from_h, 0)
    return _elman(h, h > 0)


CELLS = {"lstm": _lstm, "gru": _gru, "tanh": _tanh, "relu": _relu}


def _rows(array: Array) -> Array:
    return array.reshape(-1, array.shape[-1])


class _Direction:
    """One direction of one layer. Constructing it runs the forward pass."""

    def __init__(self, problem: RnnProblem, layer: int, direction: int, x: Array) -> None:
        case = problem.case
        self.names = weight_names(layer, direction)
        self.w_ih, self.w_hh, b_ih, b_hh = problem.direction_weights(layer, direction)
        self.x, self.valid = x, problem.valid_steps()
        self.states = [s[layer * case.directions + direction] for s in problem.states.values()]
        self.y = np.empty((case.time, case.batch, case.hidden), x.dtype)
        self.h_before = np.empty_like(self.y)
        self.tape: list[tuple[int, StepBackward]] = []
        from_x = (_rows(x) @ self.w_ih.T + b_ih).reshape(case.time, case.batch, -1)
        for t in range(case.time)[:: -1 if direction else 1]:
            self.h_before[t] = self.states[0]
            from_h = (self.w_hh @ self.states[0].T).T + b_hh
            new, backward = CELLS[case.cell](from_x[t], from_h, self.states)
            self.states = self._where_valid(t, new, self.states)
            self.y[t] = new[0] * self.valid[t]
            self.tape.append((t, backward))

    def backward(self, dy: Array) -> tuple[Array, dict[str, Array]]:
        d_from_x, d_from_h = np.empty((2, *dy.shape[:2], len(self.w_hh)), dy.dtype)
        d_states = [np.zeros_like(state) for state in self.states]
        for t, backward in reversed(self.tape):
            d_new = [d * self.valid[t] for d in (d_states[0] + dy[t], *d_states[1:])]
            d_from_x[t], d_from_h[t], d_old = backward(d_new)
            d_old[0] += d_from_h[t] @ self.w_hh
            d_states = self._where_valid(t, d_old, d_states)
        d_from_x, d_from_h = _rows(d_from_x), _rows(d_from_h)
        gradients = [d_from_x.T @ _rows(self.x), d_from_h.T @ _rows(self.h_before)]
        gradients += [d_from_x.sum(axis=0), d_from_h.sum(axis=0)]
        dx = (d_from_x @ self.w_ih).reshape(self.x.shape)
        return dx, dict(zip(self.names, gradients, strict=True))

    def _where_valid(self, t: int, new: States, old: States) -> States:
        return [np.where(self.valid[t], a, b) for a, b in zip(new, old, strict=True)]


def reference(problem: RnnProblem, modes: Sequence[Mode]) -> dict[Mode, dict[str, Expected]]:
    case = problem.case
    y = problem.x
    layers = []
    for layer in range(case.layers):
        layers.append([_Direction(problem, layer, d, y) for d in range(case.directions)])
        y = np.concatenate([direction.y for direction in layers[-1]], axis=2)
    expected: dict[Mode, dict[str, Expected]] = {m: {"y": Expected(y, TOLERANCE)} for m in modes}
    if "inference" in modes:
        for index, name in enumerate(problem.states):
            final = np.stack([each.states[index] for directions in layers for each in directions])
            expected["inference"][name] = Expected(final, TOLERANCE)
    if "training" in modes:
        tolerance = RELU_GRADIENT_TOLERANCE if case.cell == "relu" else TOLERANCE
        for name, gradient in _gradients(layers, problem.dy).items():
            expected["training"][name] = Expected(gradient, tolerance)
    return expected


def _gradients(layers: list[list[_Direction]], dy: Array) -> dict[str, Array]:
    gradients = {}
    for directions in reversed(layers):
        shares = np.split(dy, len(directions), axis=2)
        dy = np.zeros_like(directions[0].x)
        for direction, share in zip(directions, shares, strict=True):
            dx, weight_gradients = direction.backward(share)
            dy += dx
            gradients.update(weight_gradients)
    return {"dx": dy, **gradients}


def output_reference(problem: RnnProblem, modes: Sequence[Mode]) -> dict[Mode, dict[str, Expected]]:
    """For contenders that give no final states."""
    return {mode: {"y": results["y"]} for mode, results in reference(problem, modes).items()}
