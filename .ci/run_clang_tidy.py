"""Runs clang-tidy once on each of the project's sources: run_clang_tidy.py BUILD_DIR [PATH...]"""

import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ["src", "bindings", "tests", "examples"]


def compile_commands(build: Path, paths: list[Path]) -> list[dict[str, str]]:
    """One command a file. Kernels have one for each instruction set, and the last is enough."""
    entries = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
    entries += [
        {"directory": str(ROOT), "file": str(file), "command": f"cc -std=c11 -Iinclude {file}"}
        for file in (ROOT / "examples").rglob("*.c")
    ]
    by_file = {Path(entry["file"]): entry for entry in entries}
    return [entry for file, entry in by_file.items() if any(map(file.is_relative_to, paths))]


def main(build: str, *paths: str) -> int:
    commands = compile_commands(Path(build), [ROOT / path for path in paths or FOLDERS])
    # clang-tidy from PyPI has no omp.h, so it borrows the compiler's.
    compiler_headers = subprocess.check_output(["c++", "-print-file-name=include"], text=True)
    with tempfile.TemporaryDirectory() as database:
        Path(database, "compile_commands.json").write_text(json.dumps(commands), encoding="utf-8")

        def passes(file: str) -> bool:
            tidy = [
                str(Path(sys.executable).with_name("clang-tidy")),
                f"-p={database}",
                f"--extra-arg=-idirafter{compiler_headers.strip()}",
                "--quiet",
                file,
            ]
            result = subprocess.run(tidy, capture_output=True, text=True)
            if result.returncode != 0:
                print(result.stdout or result.stderr, flush=True)
            return result.returncode == 0

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            results = list(pool.map(passes, [command["file"] for command in commands]))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
