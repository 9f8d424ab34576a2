"""What a benchmark suite gives the runner.

A suite is a list of cases, a reference, and contenders. A contender is a module with two functions:

    settings(case, mode) -> list[str]      the ways to run the case, likeliest winner first
    prepare(problem, mode, setting, threads) -> Trial

Only a worker process imports that module, so it may import its library at the top.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from importlib.util import find_spec
from random import Random
from typing import Any, Literal, NamedTuple, Protocol

from numpy.typing import NDArray

from recurra.machine import package_version

Mode = Literal["inference", "training"]
MODES: tuple[Mode, ...] = ("inference", "training")

LATENCY_GROUP = "single steps"
"""The group of cases whose slowest calls matter too."""

Array = NDArray[Any]


class Case(Protocol):
    """A shape to time. It is a dataclass, whose fields go into the JSON report."""

    @property
    def name(self) -> str: ...

    @property
    def group(self) -> str:
        """The cases of a group share a table and a geometric mean."""

    @property
    def modes(self) -> tuple[Mode, ...]: ...

    def flops(self, mode: Mode) -> float:
        """The arithmetic that one call needs."""


class Expected(NamedTuple):
    """A reference result, and the relative error (in the 2-norm) that a contender may have."""

    value: Array
    tolerance: float


@dataclass(frozen=True)
class Trial:
    """A contender set up for one problem."""

    run: Callable[[], Any]
    """The timed call. It returns when the work is done."""
    read: Callable[[Any], Mapping[str, Array]]
    """Gives what `run` returned in the reference's names and layouts. It is not timed."""
    context: AbstractContextManager[Any] = field(default_factory=nullcontext)
    """Entered once, around all the calls."""


@dataclass(frozen=True)
class Contender:
    name: str
    module: str
    packages: tuple[str, ...]
    """What must be installed, the library itself first."""
    modes: tuple[Mode, ...] = MODES
    preload: str | None = None
    """What the worker imports before it forks, if not `module`. It must not load our engine."""
    reports_memory: bool = False
    threads_fixed_at_start: bool = False
    """The library sizes its pool once, so each thread count needs a process of its own."""

    def version(self) -> str:
        return package_version(self.packages[0]) or "(unknown version)"

    def missing_packages(self) -> list[str]:
        return [package for package in self.packages if find_spec(package) is None]


@dataclass(frozen=True)
class Suite:
    name: str
    cases: Sequence[Case]
    parse_shape: Callable[[str], Case]
    """Reads the argument of `--shape`, or raises ValueError."""
    make_problem: Callable[[Any], Any]
    """Draws a case's weights and inputs, the same on every call."""
    reference: Callable[[Any, Sequence[Mode]], Mapping[Mode, Mapping[str, Expected]]]
    ours: Contender
    peers: Sequence[Contender]
    describe_plan: Callable[[Any, Mode, int], str] | None = None
    """Our plan for a case, a mode and a thread count."""
    draw_case: Callable[[Random], Case] | None = None
    """Draws one shape of a sweep."""
    describe_gpu: Callable[[], str] | None = None
    """For a suite that runs on a GPU: names the device, or raises ValueError."""
