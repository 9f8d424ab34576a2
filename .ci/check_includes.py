"""Checks that includes point one way: bindings, API, backends, core, maths."""

import re
import sys
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BELOW_BACKENDS = ["core/*", "maths/*", "recurra/*"]
ALLOWED = {
    "include": ["recurra/*"],
    "bindings": ["recurra/*"],
    "src/api": [
        "api/*",
        "cpu/backend.h",
        "cpu/frozen.h",
        "cpu/stream.h",
        "gpu/backend.h",
        "core/*",
        "recurra/*",
    ],
    "src/cpu": ["cpu/*", *BELOW_BACKENDS],
    "src/gpu": ["gpu/*", *BELOW_BACKENDS],
    "src/core": BELOW_BACKENDS,
    "src/maths": ["maths/*"],
}
INCLUDE = re.compile(r'\s*#\s*include\s*["<](.+?)[">]')


def is_in_library(header: str) -> bool:
    return ".." in header or any((ROOT / root / header).is_file() for root in ("src", "include"))


def violations() -> Iterator[str]:
    for folder in (ROOT / "src").iterdir():
        if folder.is_dir() and f"src/{folder.name}" not in ALLOWED:
            yield f"src/{folder.name} has no place in the order; add it to {Path(__file__).name}"
    for layer, allowed in ALLOWED.items():
        for source in sorted((ROOT / layer).rglob("*.[ch]*")):
            for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
                match = INCLUDE.match(line)
                if not match or not is_in_library(match[1]):
                    continue
                if ".." in match[1] or not any(fnmatch(match[1], rule) for rule in allowed):
                    yield (
                        f"{source.relative_to(ROOT)}:{number}: includes {match[1]}; "
                        f"{layer} may include only {', '.join(allowed)}"
                    )


if __name__ == "__main__":
    sys.exit("\n".join(violations()) or None)
