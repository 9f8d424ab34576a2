"""Trials of a JAX function under `jit`, for `lax.scan` and for Recurra alike."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np

from recurra.bench.rnn.problem import RnnProblem
from recurra.bench.suite import Array, Mode, Trial

Arrays = dict[str, jax.Array]
Infer = Callable[[Arrays, jax.Array, Arrays, jax.Array | None], Arrays]
"""From the weights, x, the states and what marks the padding, gives y and the final states."""


def start_jax(threads: int) -> None:
    os.environ["PJRT_NPROC"] = str(threads)  # XLA sizes its pools from this when it starts.
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_cpu_enable_async_dispatch", False)


def jitted_trial(
    infer: Infer,
    problem: RnnProblem,
    padding: Array | None,
    mode: Mode,
    threads: int,
    arrange: Callable[[Array], Array] = np.asarray,
) -> Trial:
    """`arrange` takes a weight to the layout that `infer` expects, and back."""
    start_jax(threads)
    weights = {name: arrange(weight) for name, weight in problem.weights.items()}
    arguments = [weights, problem.x, problem.states, padding]
    arguments = jax.device_put(arguments if mode == "inference" else [*arguments, problem.dy])
    compiled = jax.jit(infer if mode == "inference" else partial(_train, infer))

    def run() -> Any:
        results = compiled(*arguments)
        results["y"].block_until_ready()  # One executable's results are all ready together.
        return results

    def read(results: Arrays) -> dict[str, Array]:
        arrays = {name: np.asarray(result) for name, result in results.items()}
        return {name: arrange(a) if name in weights else a for name, a in arrays.items()}

    return Trial(run, read)


def _train(
    infer: Infer,
    weights: Arrays,
    x: jax.Array,
    states: Arrays,
    padding: jax.Array | None,
    dy: jax.Array,
) -> Arrays:
    y, backward = jax.vjp(lambda w, x: infer(w, x, states, padding)["y"], weights, x)
    gradients, dx = backward(dy)
    return {"y": y, "dx": dx, **gradients}
