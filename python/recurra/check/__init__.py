"""`recurra check`: every backend on this machine against a float64 reference."""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec

from rich.console import Console
from rich.table import Table
from rich.text import Text


def main(parser: ArgumentParser, options: Namespace, console: Console) -> int:
    if find_spec("torch") is None:
        parser.error("its references need: pip install torch")
    from recurra.check.backends import PRECISIONS, backends, worst_error
    from recurra.check.operations import OPERATIONS

    failures = []
    for backend in backends():
        console.print(f"\n{backend.title}: relative error", style="bold")
        precisions = [p for p in PRECISIONS if p.name != "tf32" or backend.is_gpu]
        table = Table("", *(precision.name for precision in precisions), box=None)
        for name, operation in OPERATIONS.items():
            cells = []
            for precision in precisions:
                try:
                    error = worst_error(operation, backend, precision)
                except RuntimeError as refusal:
                    failures.append(f"{backend.title}: {refusal}")
                    cells.append(Text("failed", "red"))
                    continue
                passes = error <= precision.tolerance
                cells.append(Text(f"{error:.0e}", "" if passes else "red"))
                if not passes:
                    failures.append(
                        f"{backend.title}: {name} in {precision.name} has error {error:.1e}; "
                        f"allowed {precision.tolerance:.0e}"
                    )
            table.add_row(name, *cells)
        console.print(table)
    console.print()
    for failure in dict.fromkeys(failures):
        console.print(failure, style="red", soft_wrap=True)
    console.print("The check failed." if failures else "Every result matches its reference.")
    return int(bool(failures))
