"""Trials for any implementation on PyTorch's tensors."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace

import numpy as np
import torch

# Autograd imports this on first use; here it costs one import in all, not one in every fork.
import torch.fx.experimental.symbolic_shapes
from torch import Tensor, nn

from recurra.bench.suite import Array, Trial
from recurra.bench.transducer.problem import TransducerProblem


def _tensors(problem: TransducerProblem) -> SimpleNamespace:
    arrays = problem.inputs | problem.constants
    return SimpleNamespace(**{name: torch.from_numpy(array) for name, array in arrays.items()})


def training_trial(
    problem: TransducerProblem, forward: Callable[[SimpleNamespace], Tensor]
) -> Trial:
    """`forward` takes the problem's tensors, and gives the joint or each utterance's loss."""
    given = _tensors(problem)
    inputs = [getattr(given, name).requires_grad_() for name in problem.inputs]
    is_joint = problem.case.operation == "joint"
    grad = given.grad if is_joint else torch.ones(problem.case.batch)

    def train() -> tuple[Tensor, ...]:
        result = forward(given)
        return result, *torch.autograd.grad(result, inputs, grad)

    def read(results: Sequence[Tensor]) -> dict[str, Array]:
        result, *gradients = (each.detach().numpy() for each in results)
        named = dict(zip(problem.inputs, gradients, strict=True))
        return {"result": result[problem.valid_nodes()] if is_joint else result, **named}

    return Trial(train, read)


def decoding_trial(
    problem: TransducerProblem, decode: Callable[[SimpleNamespace], list[list[int]]]
) -> Trial:
    """`decode` takes the problem's tensors, with `cell` and `projection` as modules."""
    given, width = _tensors(problem), problem.case.width
    given.cell = nn.LSTMCell(width, width, bias=False)
    given.cell.load_state_dict({"weight_ih": given.weight_ih, "weight_hh": given.weight_hh})
    weight, given.projection = given.projection, nn.Linear(width, width, bias=False)
    given.projection.load_state_dict({"weight": weight})

    def read(rows: list[list[int]]) -> dict[str, Array]:
        tokens = np.zeros_like(problem.constants["tokens"])
        for padded, row in zip(tokens, rows, strict=True):
            padded[: len(row)] = row
        return {"tokens": tokens}

    return Trial(lambda: decode(given), read, torch.inference_mode())
