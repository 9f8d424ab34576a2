"""Times a call within a budget."""

import gc
import math
from collections.abc import Callable
from time import perf_counter

MIN_CALLS = 5
MIN_SLOW_CALLS = 3
"""Enough once the calls have taken four budgets: a long call is its own average."""
LOSING_MARGIN = 1.2


def time_calls(call: Callable[[], object], budget: float, to_beat: float = math.inf) -> list[float]:
    """The seconds that each of a series of calls took.

    The series stops early if, a quarter into the budget, even its quickest call clearly loses
    to `to_beat`.
    """
    times: list[float] = []
    quickest = math.inf
    gc.disable()
    try:
        begin = perf_counter()
        while True:
            start = perf_counter()
            call()
            end = perf_counter()
            times.append(end - start)
            quickest = min(quickest, end - start)
            spent = (end - begin) / budget
            if spent > 0.25 and quickest > LOSING_MARGIN * to_beat:
                return times
            if spent > 1 and len(times) >= (MIN_SLOW_CALLS if spent > 4 else MIN_CALLS):
                return times
    finally:
        gc.enable()
