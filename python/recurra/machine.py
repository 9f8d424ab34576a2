"""Facts about this machine and installation, found without importing any framework."""

import importlib
import os
import platform
import re
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from itertools import count
from pathlib import Path
from types import ModuleType


def engine() -> ModuleType:
    """Loads the extension on first use: a benchmark worker must not load it before it forks."""
    return importlib.import_module("recurra._core")


def processor() -> str:
    name = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return name[1] if name else platform.machine()


def cpu_count() -> int:
    """The CPUs that this process may use."""
    return len(os.sched_getaffinity(0))


def gpus() -> tuple[dict[str, str], list[str]]:
    """The GPUs that a backend reaches, by name such as `cuda:0`; and why other backends fail."""
    found, reasons = {}, []
    for vendor in ("cuda", "rocm"):
        for index in count():
            try:
                found[f"{vendor}:{index}"] = engine().gpu_describe(vendor, index)
            except RuntimeError as error:
                if index == 0:
                    reasons.append(str(error))
                break
    return found, reasons


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def package_version(name: str) -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:  # It may be distributed under another name, as tvm is.
        return next(map(version, packages_distributions().get(name, [])), None)
