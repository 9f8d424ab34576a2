"""Keras 3's layers and cells. Nothing here imports Keras."""

from dataclasses import replace
from typing import Any

from recurra import _core
from recurra.weights._gates import Array, namespace
from recurra.weights._network import (
    SIGMOID,
    Architecture,
    Entry,
    Weights,
    activation_of,
    join_directions,
    join_layers,
)

_CELLS = {"LSTMCell": "lstm", "GRUCell": "gru", "SimpleRNNCell": "tanh"}


def from_keras(layer: Any) -> Weights:
    """Reads a built LSTM, GRU, SimpleRNN, RNN or Bidirectional layer, or a cell."""
    if not layer.built:
        raise _core.ArgumentError(f"the Keras layer {layer.name} is not built, so has no weights")
    if hasattr(layer, "backward_layer"):
        if layer.merge_mode != "concat":
            raise _core.ArgumentError(f"merge_mode is {layer.merge_mode!r}; expected 'concat'")
        forward, reverse = from_keras(layer.forward_layer), from_keras(layer.backward_layer)
        if forward.flip_output:
            raise _core.ArgumentError("go_backwards is not supported in a forward_layer")
        if forward.architecture.num_layers > 1:
            raise _core.ArgumentError("StackedRNNCells is not supported inside Bidirectional")
        return join_directions(forward, reverse)
    cell = getattr(layer, "cell", layer)
    weights = join_layers([_from_cell(each) for each in getattr(cell, "cells", [cell])])
    if not getattr(layer, "go_backwards", False):
        return weights
    architecture = replace(weights.architecture, direction="reverse")
    return replace(weights, architecture=architecture, flip_output=True)


def to_keras(weights: Weights) -> list[list[Array]]:
    """For each layer, the argument of `set_weights`.

    The layer must be made to match: `reset_after=False` for a GRU with `reset_before`,
    `go_backwards` for the reverse direction, `use_bias`, and the activations.
    """
    architecture = weights.architecture
    activations = ("gate_activation", "candidate_activation", "output_activation")
    architecture.require_only("Keras", "num_layers", "direction", "reset_before", *activations)
    _, candidate, output = architecture.activations()
    if architecture.cell == "lstm" and candidate != output:
        raise _core.ArgumentError("Keras needs output_activation equal to candidate_activation")
    layers: list[list[Array]] = [[] for _ in range(architecture.num_layers)]
    for layer, _, entry in weights.located():
        entry = entry.with_both_biases().reordered(architecture.cell, "torch", "keras")
        layers[layer] += [entry.weight_ih.T, entry.weight_hh.T]
        if not weights.has_bias():
            continue
        if architecture.cell == "gru" and not architecture.reset_before:
            layers[layer].append(namespace(entry.bias_ih).stack([entry.bias_ih, entry.bias_hh]))
        else:
            layers[layer].append(entry.bias_ih + entry.bias_hh)
    return layers


def _from_cell(cell: Any) -> Weights:
    kind = _CELLS.get(type(cell).__name__)
    if kind is None:
        raise _core.ArgumentTypeError(
            f"Keras's {type(cell).__name__} is not supported; expected a layer of one of "
            f"{', '.join(_CELLS)}"
        )
    kernel, recurrent_kernel, *bias = cell.get_weights()
    reset_after = getattr(cell, "reset_after", False)
    entry = Entry(kernel.T, recurrent_kernel.T, *(bias[0] if bias and reset_after else bias))
    activation = activation_of(cell.activation, "keras")
    gate = SIGMOID if kind == "tanh" else activation_of(cell.recurrent_activation, "keras")
    architecture = Architecture(
        kind, kernel.shape[0], cell.units, reset_before=kind == "gru" and not reset_after
    ).with_activations(gate, activation, activation)
    return Weights(architecture, [entry.reordered(kind, "keras", "torch")], batch_first=True)
