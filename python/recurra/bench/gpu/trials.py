"""Puts a PyTorch trial on the GPU, eagerly or in a graph. A timed call waits for its results."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from types import ModuleType
from typing import Any, Literal

import torch

from recurra.bench.gpu.cases import GpuCase
from recurra.bench.rnn.problem import RnnProblem
from recurra.bench.rnn.torch_trials import Placement, layer_trial
from recurra.bench.suite import Mode, Trial

DEVICE = "cuda"
SETTINGS = ["graph", "eager"]


def gpu_trial(
    nn: ModuleType,
    problem: RnnProblem,
    mode: Mode,
    setting: str,
    ragged_as: Literal["packed", "lengths"],
) -> Trial:
    assert isinstance(problem.case, GpuCase)
    precision = problem.case.precision
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = precision == "tf32"
    dtype = torch.float32 if precision == "tf32" else getattr(torch, precision)
    trial = layer_trial(nn, problem, mode, ragged_as, Placement(DEVICE, dtype))
    queue = _replayed(trial.run) if setting == "graph" else trial.run

    def run() -> Any:
        results = queue()
        torch.cuda.synchronize()
        return results

    return replace(trial, run=run)


def _replayed(call: Callable[[], Any]) -> Callable[[], Any]:
    """Captures on first use, which is inside the trial's context and is not timed."""

    @cache
    def capture() -> tuple[torch.cuda.CUDAGraph, Any]:
        torch.cuda.synchronize()
        stream = torch.cuda.Stream()
        with torch.cuda.stream(stream):
            call()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            return graph, call()

    def replay() -> Any:
        graph, results = capture()
        graph.replay()
        return results

    return replay
