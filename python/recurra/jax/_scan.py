"""The recurrent operation in JAX's own operations.

It is slower than the kernels, and serves only forward mode and derivatives of derivatives.
"""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from recurra.jax._operation import compute_type
from recurra.jax._rnn import read_inputs
from recurra.weights import Entry


def _linear(x: Array, weight: Array, bias: Array | None = None) -> Array:
    product = jnp.matmul(x, weight.T, precision="highest")
    return product if bias is None else product + jnp.broadcast_to(bias, product.shape)


def _step(cell: str, entry: Entry, driven: Array, states: list[Array]) -> list[Array]:
    recurrent = _linear(states[0], entry.weight_hh, entry.bias_hh)
    if cell == "gru":
        (r_x, z_x, n_x), (r_h, z_h, n_h) = jnp.split(driven, 3, 1), jnp.split(recurrent, 3, 1)
        z = lax.logistic(z_x + z_h)
        return [(1 - z) * jnp.tanh(n_x + lax.logistic(r_x + r_h) * n_h) + z * states[0]]
    if cell != "lstm":
        return [jnp.tanh(driven + recurrent) if cell == "tanh" else jax.nn.relu(driven + recurrent)]
    i, f, g, o = jnp.split(driven + recurrent, 4, 1)
    c = lax.logistic(f) * states[1] + lax.logistic(i) * jnp.tanh(g)
    h = lax.logistic(o) * jnp.tanh(c)
    return [h if entry.weight_hr is None else _linear(h, entry.weight_hr), c]


def _sweep(
    cell: str, entry: Entry, x: Array, states: list[Array], masks: list[Array], reverse: bool
) -> tuple[list[Array], Array]:
    """One direction of one layer. The masks of valid steps and of resets are [T, B, 1]."""
    valid, resets = masks
    if reverse:  # A boundary is met after its segment's first step, not before it.
        resets = jnp.concatenate([resets[1:], jnp.zeros_like(resets[:1])])

    def advance(states: list[Array], inputs: tuple[Array, ...]) -> tuple[list[Array], Array]:
        driven, is_valid, is_reset = inputs
        states = [jnp.where(is_reset, 0, state) for state in states]
        stepped = _step(cell, entry, driven, states)
        kept = [jnp.where(is_valid, new, old) for new, old in zip(stepped, states, strict=True)]
        return kept, jnp.where(is_valid, stepped[0], 0)

    driven = _linear(x, entry.weight_ih, entry.bias_ih)
    return lax.scan(advance, states, (driven, valid, resets), reverse=reverse)


def rnn(attributes: Mapping[str, Any], inputs: Mapping[int, Array]) -> list[Array]:
    """The output and the final states, from the inputs by their numbers."""
    weights, (x, h_0, c_0, lengths, resets), seeds = read_inputs(attributes, inputs)
    if seeds is not None:
        raise NotImplementedError(
            "with dropout, recurra.jax has only first derivatives in reverse mode"
        )
    network, wide = weights.architecture, compute_type(x.dtype)

    def arrange(array: Array) -> Array:
        return array if attributes["time_major"] else array.swapaxes(0, 1)

    signal = arrange(x).astype(wide)
    steps, batch_size, _ = signal.shape
    ends = jnp.full(batch_size, steps) if lengths is None else lengths
    valid = jnp.arange(steps)[:, None] < ends[None]
    resets = jnp.zeros_like(valid) if resets is None else arrange(resets) & valid
    masks = [valid[..., None], resets[..., None]]
    signal = jnp.where(masks[0], signal, 0)

    widths = [network.state_size, network.hidden_size][: 2 if network.cell == "lstm" else 1]
    initial = [
        jnp.zeros_like(x, shape=(len(weights.entries), batch_size, width)) if s is None else s
        for s, width in zip((h_0, c_0), widths, strict=False)
    ]
    finals: list[list[Array]] = []
    for layer in weights.layers():
        outputs = []
        for direction, entry in enumerate(layer.entries):
            states = [state[len(finals)].astype(wide) for state in initial]
            own = jax.tree.map(lambda array: array.astype(wide), entry)
            reverse = direction == 1 or network.direction == "reverse"
            final, output = _sweep(network.cell, own, signal, states, masks, reverse)
            finals.append(final)
            outputs.append(output)
        signal = jnp.concatenate(outputs, 2)
    by_kind = zip(zip(*finals, strict=True), initial, strict=True)
    states = [jnp.stack(final).astype(like.dtype) for final, like in by_kind]
    return [arrange(signal).astype(x.dtype), *states]
