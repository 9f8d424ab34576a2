"""Prints a benchmark's results."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from recurra.bench.results import Measurement, Results, Row, mean_speedup, speedups
from recurra.bench.suite import LATENCY_GROUP


def print_results(console: Console, results: Results, details: bool) -> None:
    console.print(results.describe_machine())
    versions = (f"{name} {version}" for name, version in results.versions.items())
    console.print(", ".join(versions), soft_wrap=True)
    for title, rows in results.groups().items():
        console.print(_time_table(results, title, rows))
        if known := speedups(rows):
            console.print(
                f"{_ratio(mean_speedup(rows))} as fast as the fastest peer (geometric mean, "
                f"{len(known)} of {len(rows)} cases); lowest {_ratio(min(known))}"
            )
        if all(row.case.group == LATENCY_GROUP for row in rows):
            console.print(_tail_table(results, title, rows))
    measured = [row for row in results.rows if row.ours.peak_memory_bytes is not None]
    if measured:
        console.print(_memory_table(results, measured))
    if details:
        console.print(_attempts_table(results))
    for row in results.rows:
        if row.plan:
            console.print(f"\nPlan for {row.case.name}, {row.mode}:\n{row.plan}", soft_wrap=True)
    _print_failures(console, results)


def _table(title: str, labels: Sequence[str], figures: Sequence[str]) -> Table:
    table = Table(
        title=f"\n{title}",
        title_justify="left",
        title_style="bold",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        padding=0,
        min_width=len(title),
    )
    for heading in labels:
        table.add_column(heading, overflow="fold")
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _time_table(results: Results, title: str, rows: Sequence[Row]) -> Table:
    peers = list(rows[0].peers)
    figures = [results.ours, *peers, *(["ratio"] if peers else []), "GFLOP/s", "peak"]
    table = _table(f"{title}: median ms", ["case"], figures)
    for row in rows:
        cells = [Text(row.case.name), _time(row.ours)]
        cells += [_time(row.peers[peer], fastest=peer == row.fastest_peer) for peer in peers]
        if peers:
            speedup = row.speedup()
            cells.append(Text(_ratio(speedup), "red" if speedup and speedup < 1 else "bold"))
        share = results.share_of_peak(row)
        table.add_row(
            *cells, *([f"{row.gflops:.0f}", f"{share:.0%}" if share else "-"] if row.gflops else [])
        )
    if peers:
        means = [_ratio(mean_speedup(rows, peer)) for peer in (*peers, None)]
        table.add_row("mean ratio", "", *means, style="bold")
    return table


def _tail_table(results: Results, title: str, rows: Sequence[Row]) -> Table:
    table = _table(f"{title}: 99th percentile ms", ["case"], list(results.contenders(rows[0])))
    for row in rows:
        best = (measurement.best for measurement in results.contenders(row).values())
        cells = (_ms(each.p99_seconds) if each and each.p99_seconds else "-" for each in best)
        table.add_row(Text(row.case.name), *cells)
    return table


def _memory_table(results: Results, rows: Sequence[Row]) -> Table:
    sizes = [
        {
            name: each.peak_memory_bytes
            for name, each in results.contenders(row).items()
            if each.peak_memory_bytes is not None
        }
        for row in rows
    ]
    names = list(dict.fromkeys(name for each in sizes for name in each))
    peers = names[1:]
    table = _table("training: peak memory growth, MB", ["case"], names + [f"of {p}" for p in peers])
    for row, size in zip(rows, sizes, strict=True):
        table.add_row(
            Text(row.case.name),
            *(f"{size[name] / 1e6:.1f}" if name in size else "-" for name in names),
            *(f"{size[results.ours] / size[p]:.0%}" if size.get(p) else "-" for p in peers),
        )
    return table


def _attempts_table(results: Results) -> Table:
    figures = ["threads", "median", "p99", "calls", "error"]
    table = _table("every setting tried: ms", ["case", "library", "setting"], figures)
    for row in results.rows:
        label = f"{row.case.name}, {row.mode}"
        for name, measurement in results.contenders(row).items():
            for attempt in measurement.attempts:
                times = ["failed"]
                if attempt.median_seconds and attempt.p99_seconds:
                    times = [_ms(attempt.median_seconds), _ms(attempt.p99_seconds)]
                    times += [str(attempt.calls), f"{attempt.relative_error:.0e}"]
                style = "bold" if attempt is measurement.best else None
                cells = [name, attempt.setting, str(attempt.threads), *times]
                table.add_row(Text(label), *cells, style=style)
                label = ""
    return table


def _print_failures(console: Console, results: Results) -> None:
    for row in results.rows:
        for name, measurement in results.contenders(row).items():
            settings_by_cause: dict[str | None, list[str]] = {}
            for attempt in measurement.failures:
                setting = f"{attempt.setting} on {attempt.threads} thread(s)"
                settings_by_cause.setdefault(attempt.failure, []).append(setting)
            for cause, settings in settings_by_cause.items():
                where = f"{row.case.name}, {row.mode} ({'; '.join(settings)})"
                console.print(f"{name} failed on {where}: {cause}", style="yellow", soft_wrap=True)


def _time(measurement: Measurement, fastest: bool = False) -> Text:
    if measurement.seconds is None:
        return Text("failed", "yellow")
    return Text(_ms(measurement.seconds), "underline" if fastest else "")


def _ms(seconds: float) -> str:
    return f"{seconds * 1e3:.0f}" if seconds >= 0.09995 else f"{seconds * 1e3:#.3g}"


def _ratio(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else "-"
