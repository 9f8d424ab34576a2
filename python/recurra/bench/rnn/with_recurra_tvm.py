"""The same PyTorch layer and the same compiler, through `recurra.tvm`'s importer."""

from recurra.bench.rnn.cases import RnnCase
from recurra.bench.rnn.problem import RnnProblem
from recurra.bench.rnn.with_tvm import compiled_trial
from recurra.bench.suite import Mode, Trial
from recurra.tvm import from_exported_program


def settings(case: RnnCase, mode: Mode) -> list[str]:
    return ["packed call"]


def prepare(problem: RnnProblem, mode: Mode, setting: str, threads: int) -> Trial:
    return compiled_trial(from_exported_program, problem, threads)
