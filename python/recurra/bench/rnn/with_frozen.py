"""Recurra, through a frozen model: a stream for single steps, and one call for sequences."""

from functools import partial
from typing import Any

import recurra
from recurra.bench.rnn.cases import RnnCase
from recurra.bench.rnn.problem import RnnProblem
from recurra.bench.suite import Array, Mode, Trial
from recurra.weights import from_torch


def settings(case: RnnCase, mode: Mode) -> list[str]:
    return ["stream" if case.time == 1 and case.directions == 1 else "call"]


def prepare(problem: RnnProblem, mode: Mode, setting: str, threads: int) -> Trial:
    case = problem.case
    model = recurra.freeze(from_torch(problem.weights, nonlinearity=case.cell), threads=threads)
    is_lstm = case.cell == "lstm"
    initial = tuple(problem.states.values()) if is_lstm else problem.states["h"]

    def named(y: Array, state: Any) -> dict[str, Array]:
        return {"y": y, **dict(zip(problem.states, state if is_lstm else [state], strict=True))}

    if setting == "call":
        lengths = problem.lengths if case.ragged else None
        return Trial(partial(model, problem.x, initial, lengths), lambda result: named(*result))
    stream = model.stream(case.batch)
    stream.set_state(initial)
    return Trial(partial(stream.step, problem.x[0]), lambda y: named(y[None], stream.get_state()))
