"""Asks the engine how it would run a case."""

from typing import Literal

from recurra import machine
from recurra.bench.rnn.cases import RnnCase
from recurra.bench.suite import Mode


def describe_plan(case: RnnCase, mode: Mode, threads: int) -> str:
    def describe(phase: Literal["inference", "training", "backward"]) -> str:
        plan: str = machine.engine().rnn_describe_plan(
            cell=case.cell,
            input_size=case.input,
            hidden_size=case.hidden,
            num_layers=case.layers,
            bidirectional=case.directions == 2,
            steps=case.time,
            batch_size=case.batch,
            phase=phase,
            threads=threads,
        )
        return plan.rstrip()

    if mode == "inference":
        return describe("inference")
    return f"forward:\n{describe('training')}\nbackward:\n{describe('backward')}"
