"""Recurra's fused loss and its gradients, in float16."""

from collections.abc import Sequence

import torch

import recurra.torch as rt
from recurra.bench.gpu import trials
from recurra.bench.gpu.transducer import CHECKED, FusedCase
from recurra.bench.suite import Array, Mode, Trial
from recurra.bench.transducer.problem import BLANK, TransducerProblem


def settings(case: FusedCase, mode: Mode) -> list[str]:
    return ["eager"]


def prepare(problem: TransducerProblem, mode: Mode, setting: str, threads: int) -> Trial:
    encoded, predicted, weight, bias = inputs = [
        torch.tensor(problem.inputs[name]).to(trials.DEVICE, torch.float16).requires_grad_()
        for name in ("encoded", "predicted", "weight", "bias")
    ]
    targets, frames, labels = (
        torch.tensor(problem.constants[name], device=trials.DEVICE)
        for name in ("targets", "frames", "labels")
    )

    def train() -> Sequence[torch.Tensor]:
        losses = rt.joint_rnnt_loss(
            encoded, predicted, weight, bias, targets, frames, labels, blank=BLANK, reduction="none"
        )
        gradients = torch.autograd.grad(losses, inputs, torch.ones_like(losses))
        torch.cuda.synchronize()
        return losses, *gradients

    def read(results: Sequence[torch.Tensor]) -> dict[str, Array]:
        pairs = zip(CHECKED, results, strict=False)
        return {name: tensor[:1].float().numpy(force=True) for name, tensor in pairs}

    return Trial(train, read)
