"""The CPU's shapes at their own batch and at 8 times that, in each precision."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import lru_cache

from recurra.bench.rnn import cases as cpu
from recurra.bench.rnn import problem as cpu_problem
from recurra.bench.rnn.reference import reference as float32_reference
from recurra.bench.suite import Expected, Mode

TOLERANCES = {"float32": 1e-4, "tf32": 1e-2, "float16": 1e-2, "bfloat16": 8e-2}
"""Below float32, ten epsilons of the operands, which are rounded from the reference's."""


@dataclass(frozen=True)
class GpuCase(cpu.RnnCase):
    precision: str = "float32"

    @property
    def group(self) -> str:
        return f"{super().group}, {self.precision}"

    def __str__(self) -> str:
        return f"{super().__str__()},precision={self.precision}"


def _on_gpu(case: cpu.RnnCase, precision: str, scale: int = 1) -> GpuCase:
    batch = case.batch * scale
    scaled = replace(case, name=f"{case.name}-b{batch}-{precision}", batch=batch)
    return GpuCase(**asdict(scaled), precision=precision)


CASES = [
    _on_gpu(case, precision, scale)
    for case in cpu.CASES
    for scale in (1, 8)
    for precision in TOLERANCES
] + [_on_gpu(cpu.RnnCase("long-wide", "lstm", 768, 768, 1, 1, 1024, 16), "float16")]


def parse_shape(text: str) -> GpuCase:
    """As on the CPU, with one more key."""
    pairs = [pair.strip() for pair in text.split(",")]
    chosen = [pair for pair in pairs if pair.startswith("precision=")]
    precision = chosen[-1].partition("=")[2] if chosen else "float32"
    if precision not in TOLERANCES:
        raise ValueError(f"--shape: precision is {precision!r}; expected {' or '.join(TOLERANCES)}")
    shape = cpu.parse_shape(",".join(pair for pair in pairs if pair not in chosen))
    return GpuCase(**asdict(shape), precision=precision)


def make_problem(case: GpuCase) -> cpu_problem.RnnProblem:
    return cpu_problem.make_problem(case)


@lru_cache(maxsize=1)
def _reference(shape: GpuCase, modes: tuple[Mode, ...]) -> dict[Mode, dict[str, Expected]]:
    return float32_reference(make_problem(shape), modes)


def reference(
    problem: cpu_problem.RnnProblem, modes: Sequence[Mode]
) -> dict[Mode, dict[str, Expected]]:
    """A shape's precisions follow each other, and share one run of the reference."""
    case = problem.case
    assert isinstance(case, GpuCase)
    exact = _reference(replace(case, name="", precision="float32"), tuple(modes))
    # Rounding flips about its own share of the ReLU's slopes, whose error is that share's root.
    least = TOLERANCES[case.precision]
    return {
        mode: {
            name: Expected(value, least**0.5 if case.cell == "relu" and name != "y" else least)
            for name, (value, _) in results.items()
        }
        for mode, results in exact.items()
    }
