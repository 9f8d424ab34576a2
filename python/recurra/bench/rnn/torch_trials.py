"""Trials for any module that has `torch.nn`'s recurrent layers and cells."""

from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any, Literal, NamedTuple

import torch

# Autograd imports this on first use; here it costs one import in all, not one in every fork.
import torch.fx.experimental.symbolic_shapes
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from recurra.bench.rnn.cases import RnnCase
from recurra.bench.rnn.problem import WEIGHT_KINDS, RnnProblem
from recurra.bench.suite import Array, Mode, Trial


class Placement(NamedTuple):
    device: str
    dtype: torch.dtype


FLOAT32_ON_CPU = Placement("cpu", torch.float32)


def cells_apply(case: RnnCase, mode: Mode) -> bool:
    return case.time == 1 and case.directions == 1 and mode == "inference"


def make_layer(nn: ModuleType, problem: RnnProblem) -> torch.nn.Module:
    case = problem.case
    layer = _constructor(nn, case, "")(
        case.input, case.hidden, num_layers=case.layers, bidirectional=case.directions == 2
    )
    layer.load_state_dict({name: torch.from_numpy(w) for name, w in problem.weights.items()})
    return layer


def layer_trial(
    nn: ModuleType,
    problem: RnnProblem,
    mode: Mode,
    ragged_as: Literal["packed", "lengths"],
    placement: Placement = FLOAT32_ON_CPU,
) -> Trial:
    case = problem.case
    layer = make_layer(nn, problem).to(*placement).train(mode == "training")
    arrays = (problem.x, problem.dy, *problem.states.values())
    x, dy, *states = (torch.tensor(array).to(*placement) for array in arrays)
    hx, lengths = as_state(states), torch.tensor(problem.lengths)
    is_packed = case.ragged and ragged_as == "packed"
    if is_packed:
        packed = pack_padded_sequence(x, lengths, enforce_sorted=False)
        x, dy = packed.data, pack_padded_sequence(dy, lengths, enforce_sorted=False).data
        forward = partial(layer, packed, hx)
    else:
        lengths = lengths.to(placement.device)
        forward = partial(layer, x, hx, lengths=lengths) if case.ragged else partial(layer, x, hx)

    def padded(steps: torch.Tensor) -> Array:
        if is_packed:
            steps = pad_packed_sequence(packed._replace(data=steps))[0]
        return _array(steps)

    if mode == "inference":
        return Trial(
            forward,
            lambda result: {"y": padded(result[0].data), **_named_states(result[1])},
            torch.inference_mode(),
        )

    inputs = [x.requires_grad_(), *(getattr(layer, name) for name in problem.weights)]

    def train() -> tuple[torch.Tensor, ...]:
        y = forward()[0].data if is_packed else forward()[0]
        return y, *torch.autograd.grad(y, inputs, dy)

    def read(result: Sequence[torch.Tensor]) -> dict[str, Array]:
        y, dx, *gradients = result
        named = zip(problem.weights, map(_array, gradients), strict=True)
        return {"y": padded(y), "dx": padded(dx), **dict(named)}

    return Trial(train, read)


def cells_trial(nn: ModuleType, problem: RnnProblem) -> Trial:
    """One step through a stack of cell modules."""
    case = problem.case
    stack = []
    for layer in range(case.layers):
        cell = _constructor(nn, case, "Cell")(case.layer_input(layer), case.hidden)
        weights = map(torch.from_numpy, problem.direction_weights(layer, 0))
        cell.load_state_dict(dict(zip(WEIGHT_KINDS, weights, strict=True)))
        state = as_state([torch.tensor(state[layer]) for state in problem.states.values()])
        stack.append((cell.eval(), state))
    x = torch.tensor(problem.x[0])
    is_lstm = case.cell == "lstm"

    def step() -> list[Any]:
        h, states = x, []
        for cell, state in stack:
            state = cell(h, state)
            states.append(state)
            h = state[0] if is_lstm else state
        return states

    def read(states: list[Any]) -> dict[str, Array]:
        by_kind = zip(*states, strict=True) if is_lstm else [states]
        named = _named_states(as_state([torch.stack(tensors) for tensors in by_kind]))
        return {"y": named["h"][-1:], **named}

    return Trial(step, read, torch.inference_mode())


def _constructor(nn: ModuleType, case: RnnCase, suffix: str) -> Callable[..., torch.nn.Module]:
    if case.cell in ("tanh", "relu"):
        return partial(getattr(nn, f"RNN{suffix}"), nonlinearity=case.cell)
    return partial(getattr(nn, case.cell.upper() + suffix))


def _array(tensor: torch.Tensor) -> Array:
    return tensor.float().numpy(force=True)


def as_state(tensors: list[torch.Tensor]) -> Any:
    return tuple(tensors) if len(tensors) == 2 else tensors[0]


def _named_states(state: Any) -> dict[str, Array]:
    if isinstance(state, tuple):
        return {"h": _array(state[0]), "c": _array(state[1])}
    return {"h": _array(state)}
