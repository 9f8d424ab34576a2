"""JAX: `lax.scan` under `jit`, with the input product hoisted out of the loop."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from recurra.bench.rnn.cases import RnnCase
from recurra.bench.rnn.jax_trials import Arrays, jitted_trial
from recurra.bench.rnn.problem import RnnProblem, weight_names
from recurra.bench.suite import Mode, Trial


def settings(case: RnnCase, mode: Mode) -> list[str]:
    return ["scan"]


def prepare(problem: RnnProblem, mode: Mode, setting: str, threads: int) -> Trial:
    valid = problem.valid_steps() if problem.case.ragged else None
    return jitted_trial(partial(_infer, problem.case), problem, valid, mode, threads, np.transpose)


def _cell(cell: str, from_x: jax.Array, from_h: jax.Array, old: Arrays) -> Arrays:
    if cell == "lstm":
        i, f, g, o = jnp.split(from_x + from_h, 4, axis=1)
        c = jax.nn.sigmoid(f) * old["c"] + jax.nn.sigmoid(i) * jnp.tanh(g)
        return {"h": jax.nn.sigmoid(o) * jnp.tanh(c), "c": c}
    if cell == "gru":
        (xr, xz, xn), (hr, hz, hn) = jnp.split(from_x, 3, axis=1), jnp.split(from_h, 3, axis=1)
        n = jnp.tanh(xn + jax.nn.sigmoid(xr + hr) * hn)
        return {"h": n + jax.nn.sigmoid(xz + hz) * (old["h"] - n)}
    return {"h": jnp.tanh(from_x + from_h) if cell == "tanh" else jax.nn.relu(from_x + from_h)}


def _scan(
    cell: str,
    weights: list[jax.Array],
    x: jax.Array,
    initial: Arrays,
    valid: jax.Array | None,
    reverse: bool,
) -> tuple[Arrays, jax.Array]:
    w_ih, w_hh, b_ih, b_hh = weights
    is_gru = cell == "gru"  # Only its reset gate keeps the hidden bias inside the loop.

    def step(old: Arrays, inputs: tuple[jax.Array, jax.Array | None]) -> tuple[Arrays, jax.Array]:
        from_x, keep = inputs
        from_h = old["h"] @ w_hh
        new = _cell(cell, from_x, from_h + b_hh if is_gru else from_h, old)
        if keep is None:
            return new, new["h"]
        return {n: jnp.where(keep, new[n], old[n]) for n in old}, jnp.where(keep, new["h"], 0)

    from_x = x @ w_ih + (b_ih if is_gru else b_ih + b_hh)
    return jax.lax.scan(step, initial, (from_x, valid), reverse=reverse)


def _infer(
    case: RnnCase, weights: Arrays, x: jax.Array, states: Arrays, valid: jax.Array | None
) -> Arrays:
    finals: list[Arrays] = []
    for layer in range(case.layers):
        outputs = []
        for direction in range(case.directions):
            own = [weights[name] for name in weight_names(layer, direction)]
            initial = {name: state[len(finals)] for name, state in states.items()}
            final, y = _scan(case.cell, own, x, initial, valid, reverse=direction == 1)
            finals.append(final)
            outputs.append(y)
        x = jnp.concatenate(outputs, axis=2)
    return {"y": x, **{name: jnp.stack([final[name] for final in finals]) for name in states}}
