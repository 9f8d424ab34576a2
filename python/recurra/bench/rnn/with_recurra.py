"""Recurra, through its PyTorch modules."""

import torch

import recurra.torch
from recurra.bench.rnn.cases import RnnCase
from recurra.bench.rnn.problem import RnnProblem
from recurra.bench.rnn.torch_trials import cells_apply, cells_trial, layer_trial
from recurra.bench.suite import Mode, Trial


def settings(case: RnnCase, mode: Mode) -> list[str]:
    return ["layer", "cells"] if cells_apply(case, mode) else ["layer"]


def prepare(problem: RnnProblem, mode: Mode, setting: str, threads: int) -> Trial:
    torch.set_num_threads(threads)
    if setting == "cells":
        return cells_trial(recurra.torch, problem)
    return layer_trial(recurra.torch, problem, mode, ragged_as="lengths")
