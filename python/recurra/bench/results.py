"""What a benchmark run measured, and the ratios that follow from it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import geometric_mean

from recurra.bench.suite import Case, Mode


@dataclass
class Attempt:
    """One contender at one setting and thread count: its times, or why it has none."""

    setting: str
    threads: int
    median_seconds: float | None = None
    p99_seconds: float | None = None
    calls: int = 0
    relative_error: float | None = None
    failure: str | None = None


@dataclass
class Measurement:
    """Everything tried for one contender on one case in one mode."""

    attempts: list[Attempt] = field(default_factory=list)
    peak_memory_bytes: int | None = None

    @property
    def best(self) -> Attempt | None:
        timed = [attempt for attempt in self.attempts if attempt.median_seconds is not None]
        return min(timed, key=lambda attempt: attempt.median_seconds or 0.0, default=None)

    @property
    def seconds(self) -> float | None:
        return self.best.median_seconds if self.best else None

    @property
    def failures(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.failure]


@dataclass
class Row:
    """One case in one mode."""

    case: Case
    mode: Mode
    ours: Measurement
    peers: dict[str, Measurement]
    plan: str | None = None

    @property
    def fastest_peer(self) -> str | None:
        times = {name: peer.seconds for name, peer in self.peers.items() if peer.seconds}
        return min(times, key=times.__getitem__, default=None)

    @property
    def gflops(self) -> float | None:
        return self.case.flops(self.mode) / self.ours.seconds / 1e9 if self.ours.seconds else None

    def speedup(self, peer: str | None = None) -> float | None:
        """The peer's time over ours; by default the fastest peer's."""
        name = peer or self.fastest_peer
        theirs = self.peers[name].seconds if name in self.peers else None
        return theirs / self.ours.seconds if theirs and self.ours.seconds else None


@dataclass
class Results:
    suite: str
    ours: str
    processor: str
    instruction_set: str
    threads: Sequence[int]
    peak_gflops: float
    versions: dict[str, str]
    rows: list[Row] = field(default_factory=list)
    gpu: str | None = None

    def groups(self) -> dict[str, list[Row]]:
        """The rows that share a geometric mean, under their title."""
        groups: dict[str, list[Row]] = {}
        for row in sorted(self.rows, key=lambda row: row.mode):
            groups.setdefault(f"{row.mode}, {row.case.group}", []).append(row)
        return groups

    def describe_machine(self) -> str:
        if self.gpu:
            return f"{self.gpu}, driven by {self.processor}"
        threads = "1 thread" if self.threads[0] == 1 else f"{self.threads[0]} threads"
        peak = f"measured peak {self.peak_gflops:.0f} GFLOP/s"
        return f"{self.processor}, {self.instruction_set}, {threads}, {peak}"

    def share_of_peak(self, row: Row) -> float | None:
        return row.gflops / self.peak_gflops if row.gflops and not self.gpu else None

    def contenders(self, row: Row) -> dict[str, Measurement]:
        return {self.ours: row.ours, **row.peers}


def speedups(rows: Iterable[Row], peer: str | None = None) -> list[float]:
    return [speedup for row in rows if (speedup := row.speedup(peer))]


def mean_speedup(rows: Iterable[Row], peer: str | None = None) -> float | None:
    known = speedups(rows, peer)
    return geometric_mean(known) if known else None
