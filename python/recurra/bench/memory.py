"""Measures peak memory as the kernel sees it, whichever allocator a library uses (Linux, glibc)."""

import ctypes
from collections.abc import Callable
from pathlib import Path


def peak_growth(call: Callable[[], object]) -> int:
    """How many bytes the resident set grows by, at its peak, over two calls.

    Use a process that has not made the call before, or what the library cached goes uncounted.
    """
    ctypes.CDLL(None).malloc_trim(0)  # Or the call could reuse freed memory unseen.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = _status()
    call()
    call()
    after = _status()
    code_paged_in = after["RssFile"] - before["RssFile"]
    return max(after["VmHWM"] - before["VmRSS"] - code_paged_in, 0)


def _status() -> dict[str, int]:
    lines = (line.split() for line in Path("/proc/self/status").read_text().splitlines())
    return {words[0].rstrip(":"): int(words[1]) * 1024 for words in lines if words[-1] == "kB"}
