"""PyTorch's own modules. Ragged input is packed beforehand, and the output stays packed."""

import torch

from recurra.bench.rnn.cases import RnnCase
from recurra.bench.rnn.problem import RnnProblem
from recurra.bench.rnn.torch_trials import cells_apply, cells_trial, layer_trial
from recurra.bench.suite import Mode, Trial


def settings(case: RnnCase, mode: Mode) -> list[str]:
    reaches_onednn = case.cell == "lstm" and not case.ragged  # Elsewhere the switch is not read.
    layers = ["oneDNN on", "oneDNN off"] if reaches_onednn else ["layer"]
    return ["cells", *layers] if cells_apply(case, mode) else layers


def prepare(problem: RnnProblem, mode: Mode, setting: str, threads: int) -> Trial:
    torch.set_num_threads(threads)
    torch.backends.mkldnn.set_flags(setting != "oneDNN off")
    if setting == "cells":
        return cells_trial(torch.nn, problem)
    return layer_trial(torch.nn, problem, mode, ragged_as="packed")
