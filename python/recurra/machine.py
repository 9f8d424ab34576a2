"""Facts about this machine and installation, found without importing any framework."""

import importlib
import os
import platform
import re
from importlib.metadata import PackageNotFoundError, packages_distributions, version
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


def memory_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def package_version(name: str) -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:  # It may be distributed under another name, as tvm is.
        return next(map(version, packages_distributions().get(name, [])), None)
