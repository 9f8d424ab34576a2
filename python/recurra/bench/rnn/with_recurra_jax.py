"""Recurra, through `recurra.jax` under `jit`."""

from functools import partial

import jax

import recurra.jax
from recurra.bench.rnn.cases import RnnCase
from recurra.bench.rnn.jax_trials import Arrays, jitted_trial
from recurra.bench.rnn.problem import RnnProblem
from recurra.bench.suite import Mode, Trial


def settings(case: RnnCase, mode: Mode) -> list[str]:
    return ["apply"]


def prepare(problem: RnnProblem, mode: Mode, setting: str, threads: int) -> Trial:
    lengths = problem.lengths if problem.case.ragged else None
    return jitted_trial(partial(_infer, problem.case.cell), problem, lengths, mode, threads)


def _infer(
    cell: str, weights: Arrays, x: jax.Array, states: Arrays, lengths: jax.Array | None
) -> Arrays:
    state = (states["h"], states["c"]) if cell == "lstm" else states["h"]
    y, final = recurra.jax.apply(cell, weights, x, state, lengths=lengths, time_major=True)
    return {"y": y, **dict(zip("hc", jax.tree.leaves(final), strict=False))}
