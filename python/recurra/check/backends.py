"""Where and in which precisions an operation is checked, and how it is judged."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest.mock import patch

import torch
from torch import Tensor

from recurra import machine
from recurra.check.operations import Operation


class Backend(NamedTuple):
    title: str
    device: str
    environment: dict[str, str]
    is_gpu: bool


class Precision(NamedTuple):
    name: str
    dtype: torch.dtype
    tolerance: float
    """In the 2-norm: ten epsilons where operands are rounded, and a hundred where only sums are."""


PRECISIONS = [
    Precision("float64", torch.float64, 100 * 2**-52),
    Precision("float32", torch.float32, 100 * 2**-23),
    Precision("tf32", torch.float32, 10 * 2**-10),
    Precision("float16", torch.float16, 10 * 2**-10),
    Precision("bfloat16", torch.bfloat16, 10 * 2**-7),
]

# Each way to run on a GPU, whether or not the planner would choose it here.
GPU_VARIANTS = {
    f"step by step, {algorithm} shapes": {
        "RECURRA_GPU_TIER": "steps",
        "RECURRA_GPU_ALGORITHM": algorithm,
    }
    for algorithm in ("exact", "dynamic")
}


def backends() -> Iterator[Backend]:
    """A GPU that PyTorch sees is listed even without its backend, so that the check says why."""
    yield Backend(f"cpu ({machine.engine().cpu_isa()})", "cpu", {}, False)
    for index in range(torch.cuda.device_count()):
        for variant, environment in GPU_VARIANTS.items():
            title = f"cuda:{index} ({torch.cuda.get_device_name(index)}), {variant}"
            yield Backend(title, f"cuda:{index}", environment, True)


def worst_error(operation: Operation, backend: Backend, precision: Precision) -> float:
    """The largest relative error among an operation's results and gradients; NaN if any is."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        arguments = [tensor.to(precision.dtype) for tensor in operation.draw()]
    expected = _with_gradients(operation.reference, [tensor.double() for tensor in arguments])
    with patch.dict(os.environ, backend.environment), allowing_tf32(precision.name == "tf32"):
        actual = _with_gradients(operation.ours, [each.to(backend.device) for each in arguments])
    pairs = zip(actual, expected, strict=True)
    errors = [(ours.cpu().double() - exact).norm() / exact.norm() for ours, exact in pairs]
    return float(torch.stack(errors).max())


def _with_gradients(
    function: Callable[..., Sequence[Tensor]], arguments: Sequence[Tensor]
) -> list[Tensor]:
    leaves = [tensor.detach().requires_grad_() for tensor in arguments]
    results = function(*leaves)
    # Small integers, which every type holds.
    weights = [(torch.arange(r.numel()) % 5 - 1).view(r.shape).to(r) for r in results]
    return [*(each.detach() for each in results), *torch.autograd.grad(results, leaves, weights)]


@contextmanager
def allowing_tf32(allowed: bool) -> Iterator[None]:
    switches: tuple[Any, ...] = (torch.backends.cudnn, torch.backends.cuda.matmul)
    before = [switch.allow_tf32 for switch in switches]
    for switch in switches:
        switch.allow_tf32 = allowed
    try:
        yield
    finally:
        for switch, value in zip(switches, before, strict=True):
            switch.allow_tf32 = value
