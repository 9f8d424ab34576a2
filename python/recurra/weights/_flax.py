"""Flax's cells, in linen and NNX. Nothing here imports Flax.

A cell's parameters come in one of three forms:

    "gates"  a dense layer for each gate of the input and of the state: ii, hi, ir, hn, ...
             Linen's LSTM and GRU cells, and NNX's LSTMCell, which spells `if` as `if_`.
    "simple" the layers i and h. Linen's SimpleCell.
    "joined" the layers dense_i and dense_h, each with all gates. NNX's other cells.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from recurra import _core
from recurra.weights._gates import Array, concatenate, namespace, split_gates
from recurra.weights._network import (
    SIGMOID,
    Architecture,
    Entry,
    Weights,
    activation_of,
    join_directions,
)
from recurra.weights._torch import from_torch

_CELLS = {"LSTMCell": "lstm", "OptimizedLSTMCell": "lstm", "GRUCell": "gru", "SimpleCell": "tanh"}
_Layers = dict[str, dict[str, Array]]


def from_flax(source: Any, variables: Mapping[str, Any] | None = None) -> Weights:
    """Reads a cell, an `RNN`, a `Bidirectional`, or a module of `recurra.jax.nnx`.

    Args:
        source: An NNX module; or a linen module, with its `variables`; or the parameters of one
            cell alone, which is then taken to have its default activations.
    """
    if isinstance(source, Mapping):
        return _from_layers(source.get("params", source))
    if isinstance(getattr(source, "cell", None), str):
        return _from_our_module(source)
    params = None if variables is None else variables.get("params", variables)

    def part(name: str) -> Weights:
        return from_flax(getattr(source, name), None if params is None else params[name])

    kind = type(source).__name__
    if kind == "Bidirectional":
        if source.merge_fn.__name__ != "_concatenate":
            raise _core.ArgumentError("merge_fn is not supported, except for the default")
        weights = join_directions(part("forward_rnn"), part("backward_rnn"))
        return replace(weights, batch_first=not source.time_major)
    if kind == "RNN":
        if source.reverse and not source.keep_order:
            raise _core.ArgumentError("reverse=True is supported only with keep_order=True")
        weights = part("cell")
        direction = "reverse" if source.reverse else "forward"
        architecture = replace(weights.architecture, direction=direction)
        return Weights(architecture, weights.entries, batch_first=not source.time_major)
    if kind not in _CELLS:
        raise _core.ArgumentTypeError(
            f"Flax's {kind} is not supported; expected RNN, Bidirectional, {', '.join(_CELLS)}"
        )
    if getattr(source, "residual", False):
        raise _core.ArgumentError("residual=True is not supported")
    weights = _from_layers(_nnx_layers(source) if params is None else params)
    activation = activation_of(source.activation_fn, "jax")
    gate = activation_of(source.gate_fn, "jax") if hasattr(source, "gate_fn") else SIGMOID
    architecture = weights.architecture.with_activations(gate, activation, activation)
    return replace(weights, architecture=architecture)


def to_flax(weights: Weights, form: str = "linen") -> list[_Layers]:
    """The parameters of a cell for each direction of each layer.

    Args:
        form: "linen"; "nnx" for OptimizedLSTMCell, GRUCell and SimpleCell; or "nnx.LSTMCell".
    """
    activations = ("gate_activation", "candidate_activation", "output_activation")
    weights.architecture.require_only("Flax", "num_layers", "direction", *activations)
    cell = weights.architecture.cell
    forms = ("linen", "nnx", "nnx.LSTMCell")[: 3 if cell == "lstm" else 2]
    if form not in forms:
        raise _core.ArgumentError(f"form is {form!r}; expected one of {forms} for a {cell} cell")
    return [_to_layers(entry.with_both_biases(), cell, form) for entry in weights.entries]


def _from_our_module(module: Any) -> Weights:
    arrays = {name: parameter[...] for name, parameter in module.params.items()}
    weights = from_torch(arrays, nonlinearity=module.cell)
    architecture = weights.architecture
    if module.reverse:
        architecture = replace(architecture, direction="reverse")
    return Weights(architecture, weights.entries, batch_first=not module.time_major)


def _nnx_layers(cell: Any) -> _Layers:
    layers = {
        name: {
            field: parameter[...]
            for field in ("kernel", "bias")
            if (parameter := getattr(layer, field, None)) is not None
        }
        for name, layer in vars(cell).items()
        if hasattr(layer, "kernel")
    }
    if not layers:
        raise _core.ArgumentError(f"linen's {type(cell).__name__} needs its variables as well")
    return layers


def _from_layers(given: Mapping[str, Any]) -> Weights:
    layers = {name.rstrip("_").removeprefix("dense_"): layer for name, layer in given.items()}
    if set(layers) == {"i", "h"}:
        hidden_size, columns = layers["h"]["kernel"].shape
        cell = {4: "lstm", 3: "gru"}.get(columns // hidden_size, "tanh")
        gates = [""]
    else:
        cell = "lstm" if "ii" in layers else "gru"
        gates = list(_core.gate_order("flax", cell))
        if set(layers) != {side + gate for side in "ih" for gate in gates}:
            raise _core.ArgumentError(
                f"the parameters {sorted(given)} are not those of Flax's {', '.join(_CELLS)}"
            )

    def join(side: str) -> tuple[Array, Array]:
        parts = [layers[side + gate] for gate in gates]
        matrix = concatenate([part["kernel"].T for part in parts])
        if not any("bias" in part for part in parts):
            return matrix, None
        zeros = namespace(matrix).zeros(matrix.shape[0] // len(parts), matrix.dtype)
        return matrix, concatenate([part.get("bias", zeros) for part in parts])

    (weight_ih, bias_ih), (weight_hh, bias_hh) = join("i"), join("h")
    entry = Entry(weight_ih, weight_hh, bias_ih, bias_hh).reordered(cell, "flax", "torch")
    architecture = Architecture(cell, weight_ih.shape[1], weight_hh.shape[1])
    return Weights(architecture, [entry], batch_first=True)


def _to_layers(entry: Entry, cell: str, form: str) -> _Layers:
    letters = _core.gate_order("flax", cell)
    weight_ih, weight_hh, bias_ih, bias_hh = (
        split_gates(array, letters) for array in entry.reordered(cell, "torch", "flax")[:4]
    )
    layers: _Layers = {}
    for gate in letters:
        from_input, from_state = {"kernel": weight_ih[gate].T}, {"kernel": weight_hh[gate].T}
        if gate == "n":  # The reset gate stands between this one's two biases.
            from_input["bias"], from_state["bias"] = bias_ih[gate], bias_hh[gate]
        else:
            (from_state if cell == "lstm" else from_input)["bias"] = bias_ih[gate] + bias_hh[gate]
        layers |= {f"i{gate}": from_input, f"h{gate}": from_state}
    if form == "nnx.LSTMCell":
        layers["if_"] = layers.pop("if")
    elif form == "linen" and len(letters) == 1:
        return {side: layers[side + letters] for side in "ih"}
    elif form == "nnx":
        if cell == "gru" and np.any(np.asarray(layers["hn"].pop("bias"))):
            raise _core.ArgumentError("NNX's GRUCell has no place for the n gate of bias_hh")
        return {
            f"dense_{side}": {
                field: concatenate([layers[side + gate][field] for gate in letters], -1)
                for field in layers[side + letters[0]]
            }
            for side in "ih"
        }
    return layers
