"""Takes each contender through each case, one at a time."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from recurra import machine
from recurra.bench import jobs
from recurra.bench.results import Attempt, Measurement, Results, Row
from recurra.bench.suite import Case, Contender, Mode, Suite
from recurra.bench.worker import JobError, Worker


@dataclass(frozen=True)
class Request:
    suite: Suite
    cases: Sequence[Case]
    peers: Sequence[Contender]
    modes: Sequence[Mode]
    threads: Sequence[int]
    """In descending order. We run at the first, and peers at their best."""
    budget: float
    memory: bool
    plans: bool

    def modes_of(self, case: Case) -> list[Mode]:
        return [mode for mode in case.modes if mode in self.modes]

    def contenders(self, mode: Mode) -> list[Contender]:
        return [each for each in (self.suite.ours, *self.peers) if mode in each.modes]

    def measurement_count(self) -> int:
        return sum(len(self.contenders(m)) for case in self.cases for m in self.modes_of(case))


def run(request: Request, announce: Callable[[str], None]) -> Results:
    """Runs the request, and calls `announce` before each measurement."""
    suite = request.suite
    contenders = {each.name: each for mode in request.modes for each in request.contenders(mode)}
    forks = suite.describe_gpu is None
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="recurra-bench-")))
        referee = stack.enter_context(closing(Worker(jobs.__name__, forks)))
        workers = {
            name: stack.enter_context(closing(Worker(contender.preload or contender.module, forks)))
            for name, contender in contenders.items()
        }
        versions = {name: c.version() for name, c in contenders.items()}
        for worker in (referee, *workers.values()):
            worker.wait_until_ready()
        peaks = referee.call(jobs.measure_peaks, request.threads)
        results = Results(
            suite=suite.name,
            ours=suite.ours.name,
            processor=machine.processor(),
            instruction_set=machine.engine().cpu_isa(),
            threads=request.threads,
            peak_gflops=peaks[request.threads[0]],
            versions=versions,
            gpu=suite.describe_gpu() if suite.describe_gpu else None,
        )
        for case in request.cases:
            referee.call(jobs.write_problem, suite, case, request.modes_of(case), folder)
            for mode in request.modes_of(case):
                task = jobs.Task(case, mode, folder, request.budget, peaks)
                measured = {}
                for contender in request.contenders(mode):
                    announce(f"{case.name}, {mode}: {contender.name}")
                    worker = workers[contender.name]
                    measured[contender.name] = _measure(request, worker, contender, task)
                row = Row(case, mode, measured.pop(suite.ours.name), measured)
                if request.plans and suite.describe_plan:
                    row.plan = referee.call(suite.describe_plan, case, mode, request.threads[0])
                results.rows.append(row)
    return results


def _measure(
    request: Request, worker: Worker, contender: Contender, task: jobs.Task
) -> Measurement:
    # Our planner must pick its own thread count, so we get no second try.
    counts = request.threads[:1] if contender is request.suite.ours else request.threads
    processes = [[count] for count in counts] if contender.threads_fixed_at_start else [counts]
    measurement = Measurement()
    for threads in processes:
        to_beat = measurement.seconds or math.inf
        arguments = (contender.module, task, threads, to_beat)
        try:
            measurement.attempts += worker.call(jobs.time_contender, *arguments)
        except JobError as error:
            measurement.attempts.append(Attempt("any setting", threads[0], failure=str(error)))
    best = measurement.best
    if best and request.memory and contender.reports_memory and task.mode == "training":
        try:
            measurement.peak_memory_bytes = worker.call(
                jobs.measure_memory, contender.module, task, best
            )
        except JobError as error:
            measurement.attempts.append(Attempt("peak memory", best.threads, failure=str(error)))
    return measurement
