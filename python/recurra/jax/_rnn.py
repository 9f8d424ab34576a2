"""The recurrent operation, on flat weights or on separate arrays."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from recurra.jax._operation import (
    Input,
    Operation,
    Output,
    allows_tf32,
    compute_type,
    dropout_seeds,
)
from recurra.weights import Architecture, Entry, Weights, from_flat

_FIRST_INPUT = 4  # After the reserve, the output, h_n and c_n.
_SIZES = ("input_size", "hidden_size", "num_layers", "projection_size")
_WEIGHT_NAMES = Entry._fields[:5]


class Sequences(NamedTuple):
    x: Array
    h_0: Array | None
    c_0: Array | None
    lengths: Array | None
    resets: Array | None = None


def run(
    architecture: Architecture,
    weights: Array | Sequence[Entry],
    sequences: Sequences,
    *,
    time_major: bool,
    dropout: float,
    key: Array | None,
    precision: lax.PrecisionLike,
    renames: Mapping[str, str],
) -> list[Array]:
    """The output and the final states."""
    weights, (x, h_0, c_0, lengths, resets) = jax.tree.map(jnp.asarray, (weights, sequences))
    batch_axis = int(time_major)
    batch_size = x.shape[batch_axis] if x.ndim == 3 else 0  # The check refuses any other rank.
    seeds = dropout_seeds(key, dropout, batch_size) if architecture.num_layers > 1 else None
    inputs = [
        Input("input", x, batch_axis),
        Input("h_0", h_0, 1),
        Input("c_0", c_0, 1),
        Input("lengths", lengths, 0),
        Input("resets", resets, batch_axis),
        Input("dropout_seeds", seeds, 0),
        Input("flat", None if isinstance(weights, Sequence) else weights, None),
    ]
    if isinstance(weights, Sequence):
        inputs += [Input(n, getattr(entry, n), None) for entry in weights for n in _WEIGHT_NAMES]
    attributes: dict[str, int | float | str] = {
        "cell": architecture.cell,
        "direction": architecture.direction,
        **{name: operator.index(getattr(architecture, name)) for name in _SIZES},
        "time_major": int(time_major),
        "dropout": float(dropout),
        "allow_tf32": int(allows_tf32(precision)),
    }
    operation = Operation("rnn", attributes, inputs, _FIRST_INPUT)
    reserve_width = operation.check({"input": "x", **renames})

    def final_state(initial: Array | None, width: int) -> Output:
        shape = (architecture.num_layers * architecture.directions, batch_size, width)
        return Output(shape, x.dtype if initial is None else initial.dtype, 1)

    steps = x.shape[:2]
    outputs = [
        Output((*steps, architecture.directions * architecture.state_size), x.dtype, batch_axis),
        final_state(h_0, architecture.state_size),
    ]
    if architecture.cell == "lstm":
        outputs.append(final_state(c_0, architecture.hidden_size))
    reserve_shape = (architecture.num_layers, *steps, reserve_width)
    return operation.run(outputs, Output(reserve_shape, compute_type(x.dtype), 1 + batch_axis))


def read_inputs(
    attributes: Mapping[str, Any], inputs: Mapping[int, Array]
) -> tuple[Weights, Sequences, Array | None]:
    """The weights, the sequences and the dropout seeds, from the form that `run` gives them."""
    network = Architecture(**{name: attributes[name] for name in ("cell", "direction", *_SIZES)})
    arrays: Iterator[Any] = map(inputs.get, count(_FIRST_INPUT))
    sequences = Sequences(*islice(arrays, len(Sequences._fields)))
    seeds, flat = islice(arrays, 2)
    if flat is not None:
        return from_flat(flat, network), sequences, seeds
    entries = [
        Entry(*islice(arrays, len(_WEIGHT_NAMES)))
        for _ in range(network.num_layers * network.directions)
    ]
    return Weights(network, entries), sequences, seeds
