"""Recurra, through its PyTorch front end."""

from types import SimpleNamespace

import torch
from torch import Tensor

import recurra.torch as rt
from recurra.bench.suite import Mode, Trial
from recurra.bench.transducer.cases import TransducerCase
from recurra.bench.transducer.problem import BLANK, MAX_SYMBOLS_PER_FRAME, TransducerProblem
from recurra.bench.transducer.torch_trials import decoding_trial, training_trial


def settings(case: TransducerCase, mode: Mode) -> list[str]:
    return ["default"]


def prepare(problem: TransducerProblem, mode: Mode, setting: str, threads: int) -> Trial:
    torch.set_num_threads(threads)
    if problem.case.operation == "decode":
        return decoding_trial(problem, _decode)
    forward = {"fused": _fused, "loss": _loss, "joint": _joint}[problem.case.operation]
    return training_trial(problem, forward)


def _fused(x: SimpleNamespace) -> Tensor:
    tensors = (x.encoded, x.predicted, x.weight, x.bias, x.targets, x.frames, x.labels)
    return rt.joint_rnnt_loss(*tensors, blank=BLANK, reduction="none")


def _loss(x: SimpleNamespace) -> Tensor:
    return rt.rnnt_loss(x.logits, x.targets, x.frames, x.labels, BLANK, reduction="none")


def _joint(x: SimpleNamespace) -> Tensor:
    return rt.TransducerJoint(relu=True).forward(x.encoded, x.predicted, x.frames, x.labels + 1)


def _decode(x: SimpleNamespace) -> list[list[int]]:
    return rt.rnnt_greedy_decode(
        x.encoded,
        x.frames,
        x.embedding,
        x.cell,
        x.weight,
        x.bias,
        blank=BLANK,
        projection=x.projection,
        max_symbols_per_frame=MAX_SYMBOLS_PER_FRAME,
    ).tolist()
