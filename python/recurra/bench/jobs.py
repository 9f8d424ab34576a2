"""The jobs that run inside a worker. A problem and its reference reach them through a file."""

import importlib
import math
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from recurra import machine
from recurra.bench.memory import peak_growth
from recurra.bench.results import Attempt
from recurra.bench.suite import Array, Case, Expected, Mode, Suite, Trial
from recurra.bench.timing import time_calls
from recurra.bench.worker import summarize_error


class MismatchError(Exception):
    """A contender's result is not the reference's."""


@dataclass(frozen=True)
class Task:
    """One case in one mode, as every contender gets it."""

    case: Case
    mode: Mode
    folder: Path
    """Where `write_problem` wrote."""
    budget: float
    peak_gflops: Mapping[int, float]
    """By thread count."""

    def seconds_at_peak(self, threads: int) -> float:
        return self.case.flops(self.mode) / (self.peak_gflops[threads] * 1e9)


def measure_peaks(thread_counts: Sequence[int]) -> dict[int, float]:
    return {threads: machine.engine().cpu_peak_gflops(threads) for threads in thread_counts}


def write_problem(suite: Suite, case: Case, modes: Sequence[Mode], folder: Path) -> None:
    problem = suite.make_problem(case)
    for name, content in [("problem", problem), *suite.reference(problem, modes).items()]:
        (folder / name).write_bytes(pickle.dumps(content, pickle.HIGHEST_PROTOCOL))


def check(actual: Mapping[str, Array], expected: Mapping[str, Expected]) -> float:
    """The largest relative error among the results, unless one is out of tolerance."""
    worst = 0.0
    for name, (value, tolerance) in expected.items():
        if actual[name].shape != value.shape:
            raise MismatchError(f"{name} has shape {actual[name].shape}; expected {value.shape}")
        error = _norm(actual[name] - value) / (_norm(value) or 1.0)
        if not error <= tolerance:
            raise MismatchError(f"{name} has relative error {error:.1e}; allowed {tolerance:.0e}")
        worst = max(worst, error)
    return worst


def _norm(array: Array) -> float:
    # np.linalg.norm would wake the threads of NumPy's BLAS, which then spin during the timing.
    return math.sqrt(np.square(array).sum())


def time_contender(
    module: str, task: Task, thread_counts: Sequence[int], to_beat: float
) -> list[Attempt]:
    """Checks and times each of a contender's settings, at each thread count that could win."""
    contender = importlib.import_module(module)
    problem, expected = _load(task.folder / "problem"), _load(task.folder / task.mode)
    attempts = []
    for threads in thread_counts:
        if threads < max(task.peak_gflops) and to_beat < task.seconds_at_peak(threads):
            break
        for setting in contender.settings(task.case, task.mode):
            attempt = Attempt(setting, threads)
            attempts.append(attempt)
            try:
                trial: Trial = contender.prepare(problem, task.mode, setting, threads)
                with trial.context:
                    attempt.relative_error = check(trial.read(trial.run()), expected)
                    times = time_calls(trial.run, task.budget, to_beat)
            except Exception as error:
                attempt.failure = summarize_error(error)
                continue
            del trial  # Its thread pool must be gone before the next one is timed.
            attempt.calls = len(times)
            attempt.median_seconds = float(np.median(times))
            attempt.p99_seconds = float(np.percentile(times, 99))
            to_beat = min(to_beat, attempt.median_seconds)
    return attempts


def measure_memory(module: str, task: Task, attempt: Attempt) -> int:
    contender = importlib.import_module(module)
    problem = _load(task.folder / "problem")
    trial = contender.prepare(problem, task.mode, attempt.setting, attempt.threads)
    with trial.context:
        return peak_growth(trial.run)


def _load(path: Path) -> Any:
    return pickle.loads(path.read_bytes())
