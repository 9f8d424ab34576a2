"""The `recurra` command."""

import platform
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table

from recurra import check, machine
from recurra.bench import command as bench


def info(parser: ArgumentParser, options: Namespace, console: Console) -> int:
    engine = machine.engine()
    gpus = machine.gpus()[0]
    facts = {
        "version": engine.version(),
        "backends": ", ".join(["cpu", *gpus]),
        **gpus,
        "processor": machine.processor(),
        "instruction set": f"{engine.cpu_isa()} (available: {', '.join(engine.cpu_isas())})",
        "threads": str(engine.cpu_threads()),
        "python": platform.python_version(),
    }
    for package in ("numpy", "torch", "jax"):
        facts[package] = machine.package_version(package) or "not installed"
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold")
    for name, value in facts.items():
        table.add_row(name, value)
    console.print(table)
    return 0


def main(arguments: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(prog="recurra", description="Fast recurrent-network kernels.")
    parser.add_argument("--version", action="version", version=machine.engine().version())
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, run, add_arguments, summary in [
        ("info", info, None, "show the version, backends, instruction set and threads"),
        ("check", check.main, None, "compare every backend with a float64 reference"),
        ("bench", bench.main, bench.add_arguments, "time Recurra beside other libraries"),
    ]:
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(run=run, parser=command)
        if add_arguments:
            add_arguments(command)
    options = parser.parse_args(arguments)
    console = Console(markup=False, highlight=False, emoji=False)
    try:
        return int(options.run(options.parser, options, console))
    except KeyboardInterrupt:
        return 130
