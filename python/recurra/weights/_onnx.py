"""ONNX's RNN, GRU and LSTM nodes, as plain arrays and attributes. Nothing here imports onnx."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from recurra import _core
from recurra.weights._gates import Array, concatenate, namespace, reorder
from recurra.weights._network import RELU, SIGMOID, TANH, Activation, Architecture, Entry, Weights


class OnnxNode(NamedTuple):
    """One layer. The arrays have the names of the operator's inputs."""

    op_type: str
    attributes: Mapping[str, Any]
    W: Array
    R: Array
    B: Array = None
    P: Array = None


class _Operator(NamedTuple):
    cell: str
    activations: slice  # of those of the gates, the candidate and the output
    own_attribute: str | None


_OPERATORS = {
    "RNN": _Operator("tanh", slice(1, 2), None),
    "GRU": _Operator("gru", slice(0, 2), "linear_before_reset"),
    "LSTM": _Operator("lstm", slice(0, 3), "input_forget"),
}
_ATTRIBUTES = ("hidden_size", "direction", "layout", "clip", "output_sequence")
_ACTIVATION_ATTRIBUTES = ("activations", "activation_alpha", "activation_beta")
_NAMES = {"sigmoid": "Sigmoid", "tanh": "Tanh", "relu": "Relu", "hard_sigmoid": "HardSigmoid"}


def from_onnx(node: OnnxNode) -> Weights:
    attributes = node.attributes
    if (operator := _OPERATORS.get(node.op_type)) is None:
        raise _core.ArgumentError(f"op_type is {node.op_type!r}; expected RNN, GRU or LSTM")
    for name in attributes:
        if name not in (*_ATTRIBUTES, *_ACTIVATION_ATTRIBUTES, operator.own_attribute):
            raise _core.ArgumentError(f"{node.op_type}'s attribute {name} is not supported")
    direction = attributes.get("direction", "forward")
    for name, value, choices in (
        ("direction", direction, ("forward", "reverse", "bidirectional")),
        ("layout", attributes.get("layout", 0), (0, 1)),
    ):
        if value not in choices:
            raise _core.ArgumentError(f"{name} is {value!r}; expected one of {choices}")
    if not attributes.get("clip", 1) > 0:
        raise _core.ArgumentError(f"clip is {attributes['clip']}; expected a positive bound")
    directions = 2 if direction == "bidirectional" else 1
    for name, array, rank in zip("WRBP", node[2:], (3, 3, 2, 2), strict=True):
        if array is not None and (array.ndim != rank or array.shape[0] != directions):
            raise _core.ArgumentError(
                f"{name} is {list(array.shape)}; expected {rank} axes, the first of size "
                f"{directions} for direction {direction!r}"
            )
    architecture = Architecture(
        operator.cell,
        node.W.shape[2],
        attributes.get("hidden_size", node.R.shape[2]),
        direction=direction,
        reset_before=operator.cell == "gru" and not attributes.get("linear_before_reset"),
        peepholes=node.P is not None,
        coupled_gates=bool(attributes.get("input_forget")),
        clip=attributes.get("clip", 0.0),
    ).with_activations(*_read_activations(attributes, operator, directions))
    entries = []
    for index in range(directions):
        entry = Entry(node.W[index], node.R[index])
        if node.B is not None:
            half = node.B.shape[1] // 2
            entry = entry._replace(bias_ih=node.B[index, :half], bias_hh=node.B[index, half:])
        if node.P is not None:
            entry = entry._replace(peephole=_reorder_peephole(node.P[index], "onnx", "torch"))
        entries.append(entry.reordered(operator.cell, "onnx", "torch"))
    return Weights(architecture, entries, batch_first=attributes.get("layout") == 1)


def to_onnx(weights: Weights) -> list[OnnxNode]:
    """A node for each layer, in layout 0."""
    variants = ("reset_before", "peepholes", "coupled_gates", "clip")
    activations = ("gate_activation", "candidate_activation", "output_activation")
    weights.architecture.require_only("ONNX", "num_layers", "direction", *variants, *activations)
    return [_to_node(layer) for layer in weights.layers()]


def _to_node(layer: Weights) -> OnnxNode:
    architecture = layer.architecture
    op_type = architecture.cell.upper() if architecture.cell in ("lstm", "gru") else "RNN"
    attributes: dict[str, Any] = {
        "hidden_size": architecture.hidden_size,
        "direction": architecture.direction,
    }
    if op_type == "GRU":
        attributes["linear_before_reset"] = int(not architecture.reset_before)
    if architecture.coupled_gates:
        attributes["input_forget"] = 1
    if architecture.clip:
        attributes["clip"] = float(architecture.clip)
    used = _OPERATORS[op_type].activations
    if (activations := list(architecture.activations())[used]) != [SIGMOID, TANH, TANH][used]:
        activations *= architecture.directions
        attributes["activations"] = [_NAMES[activation.kind] for activation in activations]
        if hard := [activation for activation in activations if activation.kind == "hard_sigmoid"]:
            attributes["activation_alpha"] = [float(activation.alpha) for activation in hard]
            attributes["activation_beta"] = [float(activation.beta) for activation in hard]
    entries = [
        entry.with_both_biases().reordered(architecture.cell, "torch", "onnx")
        for entry in layer.entries
    ]
    stack = namespace(entries[0].weight_hh).stack
    return OnnxNode(
        op_type,
        attributes,
        stack([entry.weight_ih for entry in entries]),
        stack([entry.weight_hh for entry in entries]),
        stack([concatenate(entry[2:4]) for entry in entries]) if layer.has_bias() else None,
        stack([_reorder_peephole(entry.peephole, "torch", "onnx") for entry in entries])
        if architecture.peepholes
        else None,
    )


def _reorder_peephole(array: Array, source: str, target: str) -> Array:
    return reorder(array, *(_core.gate_order(s, "lstm").replace("g", "") for s in (source, target)))


def _read_activations(
    attributes: Mapping[str, Any], operator: _Operator, directions: int
) -> list[Activation]:
    result = [SIGMOID, TANH, TANH]
    if not (names := attributes.get("activations")):
        return result
    # Only the activations that have parameters consume them.
    alphas, betas = (iter(attributes.get(name, ())) for name in _ACTIVATION_ATTRIBUTES[1:])
    plain = {activation.kind: activation for activation in (SIGMOID, TANH, RELU)}
    given = []
    for name in names:
        if name.lower() == "hardsigmoid":
            given.append(Activation("hard_sigmoid", next(alphas, 0.2), next(betas, 0.5)))
        elif name.lower() in plain:
            given.append(plain[name.lower()])
        else:
            raise _core.ArgumentError(
                f"activations holds {name}, which is not supported; expected "
                f"{', '.join(_NAMES.values())}"
            )
    count = len(result[operator.activations])
    if count == 1 and len(given) == 2:  # RNN's default has two, whatever the direction.
        given = given[:directions]
    if len(given) != count * directions:
        raise _core.ArgumentError(f"activations is {names}; expected {count * directions} names")
    if given[:count] != given[-count:]:
        raise _core.ArgumentError(
            f"activations is {names}; different ones for the two directions are not supported"
        )
    result[operator.activations] = given[:count]
    return result
