"""Every cell on a pytree of parameters, whose names and shapes are those of PyTorch's layers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from recurra import _core
from recurra.jax import _rnn
from recurra.jax._flat import architecture_of, draw_flat
from recurra.jax._operation import as_counts, precision_level
from recurra.weights import Weights, from_flat, from_torch, to_torch

Params = dict[str, Array]
State = Any
"""h, or (h, c) for an LSTM."""


def init_params(
    key: Array,
    cell: str,
    input_size: int,
    hidden_size: int,
    num_layers: int = 1,
    bidirectional: bool = False,
    *,
    bias: bool = True,
    projection_size: int = 0,
    dtype: DTypeLike = jnp.float32,
) -> Params:
    """The parameters of an "lstm", "gru", "tanh" or "relu" network, for `apply`.

    They are uniform within 1 / sqrt(hidden_size): those of `init_weight`, cut into arrays.
    """
    plain = architecture_of(cell, input_size, hidden_size, num_layers, bidirectional)
    architecture = replace(plain, projection_size=projection_size)
    return to_torch(from_flat(draw_flat(key, architecture, dtype, bias), architecture, bias=bias))


def _read_params(cell: str, params: Mapping[str, Array], reverse: bool) -> Weights:
    _core.gate_order("torch", cell)  # Refuses an unknown cell.
    if not isinstance(params, Mapping):
        raise TypeError(f"params is a {type(params).__name__}; expected a dict as from init_params")
    weights = from_torch(params, nonlinearity=cell)
    architecture = weights.architecture
    if architecture.cell != cell:
        raise ValueError(f"cell is {cell!r}, but params has the shapes of {architecture.cell!r}")
    used = {id(array) for entry in weights.entries for array in entry}
    if strays := [name for name, array in params.items() if id(array) not in used]:
        raise ValueError(f"params holds {strays}; expected names such as weight_ih_l0")
    if not reverse:
        return weights
    if architecture.directions == 2:
        raise ValueError("reverse is True, but params is bidirectional")
    return replace(weights, architecture=replace(architecture, direction="reverse"))


def _split_state(cell: str, state: State) -> tuple[Array | None, Array | None]:
    is_sequence = isinstance(state, tuple | list)
    if state is None or (cell != "lstm" and not is_sequence):
        return state, None
    if cell != "lstm" or not is_sequence or len(state) != 2:
        expected = "a pair (h_0, c_0)" if cell == "lstm" else "one array"
        raise TypeError(f"state must be {expected} for the cell {cell!r}")
    return state[0], state[1]


@partial(jax.jit, static_argnums=range(5))
def _apply(
    cell: str,
    time_major: bool,
    reverse: bool,
    dropout: float,
    precision: lax.Precision | None,
    params: Mapping[str, Array],
    sequences: _rnn.Sequences,
    key: Array | None,
) -> list[Array]:
    weights = _read_params(cell, params, reverse)
    run = partial(
        _rnn.run,
        weights.architecture,
        weights.entries,
        time_major=time_major,
        dropout=dropout,
        key=key,
        precision=precision,
        renames={},
    )
    if sequences.x.ndim != 2:
        return run(sequences)

    step_axis = int(time_major)
    pairs = zip(sequences, (step_axis, 1, 1, 0, step_axis), strict=True)
    batched: list[Any] = [None if a is None else jnp.expand_dims(a, axis) for a, axis in pairs]
    y, *states = run(_rnn.Sequences(*batched))
    return [y.squeeze(step_axis), *(state.squeeze(1) for state in states)]


def apply(
    cell: str,
    params: Mapping[str, Array],
    x: Array,
    state: State = None,
    *,
    lengths: Array | Sequence[int] | int | None = None,
    resets: Array | None = None,
    time_major: bool = False,
    reverse: bool = False,
    dropout: float = 0.0,
    key: Array | None = None,
    precision: lax.PrecisionLike = None,
) -> tuple[Array, State]:
    """Runs a stack of recurrent layers, and gives the output and the final state.

    Args:
        cell: "lstm", "gru", "tanh" or "relu".
        params: As from `init_params`, or a PyTorch layer's state dict. Its shapes give all sizes.
        x: (batch, steps, input_size), or (steps, batch, input_size) if `time_major`. For a single
            sequence, as under `vmap`, leave the batch axis out of every argument.
        state: h, or (h, c) for an LSTM, each (layers * directions, batch, size). None means zeros.
        lengths: (batch,). The output is 0 past a length, and the state stops there.
        resets: Booleans over x's first two axes. True restarts the state from zero at that step.
        reverse: Runs from each sequence's last step to its first. The output keeps x's order.
        dropout: The probability of dropping an element between layers.
        key: Draws the dropout masks.
        precision: Whether a GPU may use TF32; by default as `jax.default_matmul_precision` says.
    """
    counts = None if lengths is None else as_counts(lengths)
    sequences = _rnn.Sequences(x, *_split_state(cell, state), counts, resets)
    level = precision_level(precision)
    y, *states = _apply(cell, time_major, reverse, dropout, level, params, sequences, key)
    return y, tuple(states) if cell == "lstm" else states[0]
