"""PyTorch's own modules. Ragged input is packed beforehand, and the output stays packed."""

import torch

from recurra.bench.gpu.cases import GpuCase
from recurra.bench.gpu.trials import SETTINGS, gpu_trial
from recurra.bench.rnn.problem import RnnProblem
from recurra.bench.suite import Mode, Trial


def settings(case: GpuCase, mode: Mode) -> list[str]:
    return SETTINGS


def prepare(problem: RnnProblem, mode: Mode, setting: str, threads: int) -> Trial:
    return gpu_trial(torch.nn, problem, mode, setting, ragged_as="packed")
