"""The interface of `jax.experimental.rnn`, for every cell.

The weights are one vector: W_ih and W_hh for each direction of each layer, and then b_ih and b_hh
in the same order. An LSTM's gates are i, f, g, o and a GRU's r, z, n, on every device.
"""

import math
from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from recurra.jax import _rnn
from recurra.jax._operation import as_counts, precision_level
from recurra.weights import Architecture, Weights, flat_size, from_flat, to_flat

Unpacked = tuple[dict[int, Array], dict[int, Array], dict[int, Array], dict[int, Array]]


def architecture_of(
    cell: str, input_size: int, hidden_size: int, num_layers: int, bidirectional: bool
) -> Architecture:
    direction = "bidirectional" if bidirectional else "forward"
    return Architecture(cell, input_size, hidden_size, num_layers, direction)


def get_num_params(
    cell: str, input_size: int, hidden_size: int, num_layers: int, bidirectional: bool
) -> int:
    """The size of the flat weights of an "lstm", "gru", "tanh" or "relu" network."""
    return flat_size(architecture_of(cell, input_size, hidden_size, num_layers, bidirectional))


def draw_flat(key: Array, architecture: Architecture, dtype: DTypeLike, bias: bool = True) -> Array:
    size = flat_size(architecture, bias=bias)
    bound = math.sqrt(1 / architecture.hidden_size)
    return jax.random.uniform(key, (size,), dtype, -bound, bound)


def init_weight(
    rng: Array, cell: str, input_size: int, hidden_size: int, num_layers: int, bidirectional: bool
) -> Array:
    """Flat float32 weights, uniform within 1 / sqrt(hidden_size)."""
    architecture = architecture_of(cell, input_size, hidden_size, num_layers, bidirectional)
    return draw_flat(rng, architecture, jnp.float32)


def unpack_weights(
    weights: Array,
    cell: str,
    input_size: int,
    hidden_size: int,
    num_layers: int,
    bidirectional: bool,
) -> Unpacked:
    """W_ih, W_hh, b_ih and b_hh, each a dict keyed by `layer * directions + direction`."""
    architecture = architecture_of(cell, input_size, hidden_size, num_layers, bidirectional)
    by_kind = zip(*from_flat(weights, architecture).entries, strict=True)
    w_ih, w_hh, b_ih, b_hh, *_ = (dict(enumerate(arrays)) for arrays in by_kind)
    return w_ih, w_hh, b_ih, b_hh


def get_num_params_in_lstm(
    input_size: int, hidden_size: int, num_layers: int, bidirectional: bool
) -> int:
    return get_num_params("lstm", input_size, hidden_size, num_layers, bidirectional)


def init_lstm_weight(
    rng: Array, input_size: int, hidden_size: int, num_layers: int, bidirectional: bool
) -> Array:
    """The weights that `jax.experimental.rnn.init_lstm_weight` draws from the same key."""
    return init_weight(rng, "lstm", input_size, hidden_size, num_layers, bidirectional)


def unpack_lstm_weights(
    weights: Array, input_size: int, hidden_size: int, num_layers: int, bidirectional: bool
) -> Unpacked:
    return unpack_weights(weights, "lstm", input_size, hidden_size, num_layers, bidirectional)


def swap_lstm_gates(
    weights: ArrayLike, input_size: int, hidden_size: int, num_layers: int, bidirectional: bool
) -> Array:
    """Converts between the gate orders i, f, g, o and MIOpen's i, f, o, g; its own inverse.

    `lstm` takes the first order on every device, so this is only for weights saved in the second.
    """
    architecture = architecture_of("lstm", input_size, hidden_size, num_layers, bidirectional)
    entries = from_flat(jnp.asarray(weights), architecture).entries
    swapped = [entry.reordered("lstm", "jax", "miopen") for entry in entries]
    return jnp.asarray(to_flat(Weights(architecture, swapped)))


@partial(jax.jit, static_argnums=(0, 1, 2))
def _run(
    architecture: Architecture,
    dropout: float,
    precision: lax.Precision | None,
    weights: Array,
    sequences: _rnn.Sequences,
    key: Array | None,
) -> list[Array]:
    if precision == lax.Precision.DEFAULT and weights.dtype == jnp.float32:
        raise NotImplementedError(
            "precision is bfloat16, which float32 weights do not support; cast them and x instead"
        )
    return _rnn.run(
        architecture,
        weights,
        sequences,
        time_major=False,
        dropout=dropout,
        key=key,
        precision=precision,
        renames={"flat": "weights", "lengths": "seq_lengths"},
    )


def _sequences(
    x: Array, h_0: Array | None, c_0: Array | None, seq_lengths: Array | Sequence[int] | None
) -> _rnn.Sequences:
    return _rnn.Sequences(x, h_0, c_0, None if seq_lengths is None else as_counts(seq_lengths))


def lstm(
    x: Array,
    h_0: Array | None,
    c_0: Array | None,
    weights: Array,
    seq_lengths: Array | Sequence[int] | None,
    input_size: int,
    hidden_size: int,
    num_layers: int,
    dropout: float,
    bidirectional: bool,
    precision: lax.PrecisionLike = None,
    *,
    key: Array | None = None,
) -> tuple[Array, Array, Array]:
    """Runs an LSTM, and gives (y, h_n, c_n).

    Args:
        x: (batch, steps, input_size). y is (batch, steps, directions * hidden_size).
        h_0, c_0: (num_layers * directions, batch, hidden_size), or None for zeros.
        weights: A vector of x's type, as from `init_lstm_weight`.
        seq_lengths: (batch,), or None if every step counts. y is 0 past a length.
        dropout: The probability of dropping an element between layers.
        precision: Whether a GPU may use TF32; by default as `jax.default_matmul_precision` says.
        key: Draws the dropout masks.
    """
    architecture = architecture_of("lstm", input_size, hidden_size, num_layers, bidirectional)
    sequences = _sequences(x, h_0, c_0, seq_lengths)
    y, h_n, c_n = _run(architecture, dropout, precision_level(precision), weights, sequences, key)
    return y, h_n, c_n


def gru(
    x: Array,
    h_0: Array | None,
    weights: Array,
    seq_lengths: Array | Sequence[int] | None,
    input_size: int,
    hidden_size: int,
    num_layers: int,
    dropout: float,
    bidirectional: bool,
    precision: lax.PrecisionLike = None,
    *,
    key: Array | None = None,
) -> tuple[Array, Array]:
    """Runs a GRU, and gives (y, h_n). The arguments are as for `lstm`."""
    architecture = architecture_of("gru", input_size, hidden_size, num_layers, bidirectional)
    sequences = _sequences(x, h_0, None, seq_lengths)
    y, h_n = _run(architecture, dropout, precision_level(precision), weights, sequences, key)
    return y, h_n


def rnn(
    x: Array,
    h_0: Array | None,
    weights: Array,
    seq_lengths: Array | Sequence[int] | None,
    input_size: int,
    hidden_size: int,
    num_layers: int,
    dropout: float,
    bidirectional: bool,
    precision: lax.PrecisionLike = None,
    *,
    nonlinearity: str = "tanh",
    key: Array | None = None,
) -> tuple[Array, Array]:
    """Runs a "tanh" or "relu" RNN, and gives (y, h_n). The arguments are as for `lstm`."""
    cell = checked_nonlinearity(nonlinearity)
    architecture = architecture_of(cell, input_size, hidden_size, num_layers, bidirectional)
    sequences = _sequences(x, h_0, None, seq_lengths)
    y, h_n = _run(architecture, dropout, precision_level(precision), weights, sequences, key)
    return y, h_n


def checked_nonlinearity(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity is {nonlinearity!r}; expected 'tanh' or 'relu'")
    return nonlinearity
