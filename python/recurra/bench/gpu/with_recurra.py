"""Recurra, with lengths on the device."""

import recurra.torch
from recurra.bench.gpu.cases import GpuCase
from recurra.bench.gpu.trials import SETTINGS, gpu_trial
from recurra.bench.rnn.problem import RnnProblem
from recurra.bench.suite import Mode, Trial


def settings(case: GpuCase, mode: Mode) -> list[str]:
    return SETTINGS


def prepare(problem: RnnProblem, mode: Mode, setting: str, threads: int) -> Trial:
    return gpu_trial(recurra.torch, problem, mode, setting, ragged_as="lengths")
