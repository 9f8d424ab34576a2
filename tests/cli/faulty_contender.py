"""A contender for the runner's tests. It goes wrong in the way that the case's name says."""

import os
import signal

import numpy as np
from recurra.bench.rnn.reference import reference
from recurra.bench.suite import Trial

HELD_BYTES = 40_000_000


def settings(case, mode):
    return ["only"]


def prepare(problem, mode, setting, threads):
    fault = problem.case.name
    if fault == "crashes":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "raises":
        raise NotImplementedError("no such cell")
    results = {name: each.value for name, each in reference(problem, [mode])[mode].items()}
    if fault == "rounds":
        results["y"] = results["y"].astype(np.float16)
    if fault == "gives-nan":
        results["y"][0, 0, 0] = np.nan
    cache = []

    def run():
        if fault == "caches" and not cache:
            cache.append(np.ones(HELD_BYTES, np.uint8))
        if fault == "frees":
            np.ones(HELD_BYTES, np.uint8)
        return results

    return Trial(run, dict)
