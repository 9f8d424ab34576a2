"""The fused loss at the three sizes for which others have published H100 times."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from recurra.bench.suite import Array, Expected, Mode
from recurra.bench.transducer import cases as cpu
from recurra.bench.transducer import problem as cpu_problem
from recurra.bench.transducer.reference import reference as float64_reference

TOLERANCE = 1e-2
"""Ten epsilons of float16."""
CHECKED = ("result", "encoded", "predicted")
"""Of the first utterance alone, whose dense reference already takes gigabytes."""


@dataclass(frozen=True)
class FusedCase(cpu.TransducerCase):
    least_frames: int
    least_labels: int

    def lengths(self) -> tuple[Array, Array]:
        """Evenly spaced over each range, shortest first."""
        frames = np.linspace(self.least_frames, self.frames, self.batch, dtype=np.int32)
        return frames, np.linspace(self.least_labels, self.labels, self.batch, dtype=np.int32)


CASES = [
    FusedCase("short", "fused", 128, 69, 50, 640, 1024, 47, 29),
    FusedCase("medium", "fused", 128, 244, 96, 640, 1024, 227, 40),
    FusedCase("long", "fused", 128, 885, 458, 640, 1024, 851, 325),
]


def parse_shape(text: str) -> FusedCase:
    case = cpu.parse_shape(text)
    if case.operation != "fused":
        raise ValueError(f"--shape: operation is {case.operation!r}; expected fused")
    return FusedCase(**asdict(case), least_frames=case.frames, least_labels=case.labels)


def make_problem(case: FusedCase) -> cpu_problem.TransducerProblem:
    """In values that float16 holds, so that the reference's ReLU cuts where ours does."""
    problem = cpu_problem.make_problem(case)
    for array in problem.inputs.values():
        array[...] = array.astype(np.float16)
    return problem


def reference(
    problem: cpu_problem.TransducerProblem, modes: Sequence[Mode]
) -> Mapping[Mode, Mapping[str, Expected]]:
    first = replace(problem, case=replace(problem.case, batch=1))
    results = float64_reference(first, modes)["training"]
    return {"training": {name: Expected(results[name].value[:1], TOLERANCE) for name in CHECKED}}
