"""The options of `recurra bench`."""

import math
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path
from random import Random

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from recurra import machine
from recurra.bench.json_report import write_json
from recurra.bench.registry import SUITES
from recurra.bench.results import Results
from recurra.bench.runner import Request, run
from recurra.bench.suite import MODES, Case, Contender, Suite
from recurra.bench.tables import print_results
from recurra.bench.worker import JobError

MOST_SWEEP_CASES = 10_000


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("suite", nargs="?", choices=SUITES, default=next(iter(SUITES)), help="what to time")
    add("--list", action="store_true", help="list the suite's cases and exit")
    add("--cases", nargs="+", default=[], metavar="NAME", help="names or patterns (default: all)")
    add(
        "--shape",
        action="append",
        default=[],
        help="a shape of your own, such as cell=lstm,input=80,hidden=256,time=100,batch=8; "
        "--list shows the other keys",
    )
    add("--sweep", type=int, default=0, metavar="N", help="time N shapes drawn at random")
    add("--seed", type=int, default=0, help="of the sweep (default: 0)")
    add("--peers", nargs="+", metavar="NAME", help="peers, or none (default: all installed)")
    add("--modes", nargs="+", choices=MODES, default=MODES, help="default: both")
    add(
        "--threads",
        nargs="+",
        type=int,
        metavar="N",
        help="Recurra gets the largest count and each peer its best (default: from all CPUs to 1)",
    )
    add("--budget", type=float, default=0.2, metavar="SECONDS", help="per timing (default: 0.2)")
    add(
        "--memory",
        action=BooleanOptionalAction,
        help="measure training's peak memory (default: when a peer's can be shown beside it)",
    )
    add("--plan", action="store_true", help="show how Recurra splits each case")
    add("--details", action="store_true", help="show every setting tried, with 99th percentiles")
    add("--json", type=_output_path, metavar="FILE", help="write all results as JSON")
    add("--chart", type=_output_path, metavar="FILE", help="draw the speed-ups (.png, .svg, .pdf)")


def main(parser: ArgumentParser, options: Namespace, console: Console) -> int:
    suite = SUITES[options.suite]
    if options.list:
        for case in suite.cases:
            console.print(f"{case.name:<17} {case}", soft_wrap=True)
        return 0
    try:
        request = _request(suite, options)
        if options.chart:
            _check_chart(options.chart)
    except ValueError as error:
        parser.error(str(error))
    if options.peers is None:
        for peer in suite.peers:
            if missing := peer.missing_packages():
                console.print(f"Not timing {peer.name}: {' and '.join(missing)} not installed.")
    try:
        results = _run_with_progress(request)
    except JobError as error:
        parser.exit(1, f"{parser.prog}: could not set up a case: {error}\n")
    print_results(console, results, options.details)
    if options.json:
        write_json(results, options.json)
    if options.chart:
        from recurra.bench.chart import write_chart

        write_chart(results, options.chart)
    return int(any(row.ours.failures for row in results.rows))


def _request(suite: Suite, options: Namespace) -> Request:
    if missing := suite.ours.missing_packages():
        raise ValueError(f"the {suite.name} suite needs: pip install {' '.join(missing)}")
    threads = sorted(set(options.threads or _default_threads()), reverse=True)
    if suite.describe_gpu:
        suite.describe_gpu()
        threads = threads[:1]
    if threads[-1] < 1 or threads[0] > machine.cpu_count():
        raise ValueError(f"--threads must be from 1 to {machine.cpu_count()}, the number of CPUs")
    if not 0 < options.budget < math.inf:
        raise ValueError("--budget must be a positive number of seconds")
    cases = _select_cases(suite, options.cases, _own_cases(suite, options))
    cases = [case for case in cases if set(case.modes) & set(options.modes)]
    if not cases:
        raise ValueError(f"none of these cases is timed in {options.modes[0]}")
    peers = _select_peers(suite, options.peers)
    memory = any(p.reports_memory for p in peers) if options.memory is None else options.memory
    return Request(
        suite, cases, peers, options.modes, threads, options.budget, memory, options.plan
    )


def _default_threads() -> list[int]:
    """All the CPUs, then a quarter as many each time, down to one."""
    counts = [machine.cpu_count()]
    while counts[-1] > 1:
        counts.append(max(counts[-1] // 4, 1))
    return counts


def _own_cases(suite: Suite, options: Namespace) -> list[Case]:
    cases = [suite.parse_shape(shape) for shape in options.shape]
    if not 0 <= options.sweep <= MOST_SWEEP_CASES:
        raise ValueError(f"--sweep must be from 1 to {MOST_SWEEP_CASES}")
    if options.sweep:
        if suite.draw_case is None:
            raise ValueError(f"the {suite.name} suite has no sweep")
        random = Random(options.seed)
        cases += [suite.draw_case(random) for _ in range(options.sweep)]
    return cases


def _select_cases(suite: Suite, patterns: Sequence[str], own: Sequence[Case]) -> list[Case]:
    if not patterns and not own:
        return list(suite.cases)
    for pattern in patterns:
        if not any(fnmatchcase(case.name, pattern) for case in suite.cases):
            names = ", ".join(case.name for case in suite.cases)
            raise ValueError(f"no case matches {pattern!r}; choose from {names}")
    chosen = [case for case in suite.cases if any(fnmatchcase(case.name, p) for p in patterns)]
    return [*chosen, *own]


def _select_peers(suite: Suite, names: Sequence[str] | None) -> list[Contender]:
    if names is None:
        return [peer for peer in suite.peers if not peer.missing_packages()]
    if names == ["none"]:
        return []
    peers = {peer.name: peer for peer in suite.peers}
    for name in names:
        if name not in peers:
            raise ValueError(f"unknown peer {name!r}; choose from {', '.join(peers)}, or none")
        if missing := peers[name].missing_packages():
            raise ValueError(f"the peer {name} needs: pip install {' '.join(missing)}")
    return [peer for peer in suite.peers if peer.name in names]


def _output_path(text: str) -> Path:
    """Refuses a bad path now, not after minutes of timing."""
    path = Path(text)
    if not path.parent.is_dir():
        raise ArgumentTypeError(f"the folder {path.parent} does not exist")
    if path.is_dir():
        raise ArgumentTypeError(f"{path} is a folder")
    return path


def _check_chart(path: Path) -> None:
    if find_spec("matplotlib") is None:
        raise ValueError("--chart needs: pip install matplotlib")
    from recurra.bench.chart import FORMATS

    if path.suffix[1:].lower() not in FORMATS:
        raise ValueError(f"--chart needs a file name that ends in one of {', '.join(FORMATS)}")


def _run_with_progress(request: Request) -> Results:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    label = TextColumn("{task.description}", markup=False)
    columns = [BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), label]
    # A refreshing thread would take a core from the library being timed.
    with Progress(
        *columns,
        console=console,
        auto_refresh=False,
        transient=True,
        disable=not console.is_terminal,
    ) as progress:
        total = request.measurement_count()
        task = progress.add_task("importing the libraries", total=total)
        started = 0

        def announce(description: str) -> None:
            nonlocal started
            progress.update(task, completed=started, description=description, refresh=True)
            started += 1
            if not console.is_terminal:
                console.print(f"[{started}/{total}] {description}")

        return run(request, announce)
