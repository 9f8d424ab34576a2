"""Finds a file's recurrent nodes and reads each one."""

import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from numpy.typing import ArrayLike

from recurra import _core
from recurra.onnx._model import OnnxModel
from recurra.onnx._scope import File, NotConstantError, Scope
from recurra.weights import OnnxNode, from_onnx

_INPUTS = ("X", "W", "R", "B", "sequence_lens", "initial_h", "initial_c", "P")
_OPERATORS = ("RNN", "GRU", "LSTM")


def load(
    path: str | os.PathLike[str] | onnx.ModelProto,
    *,
    names: Collection[str] | None = None,
    inputs: Mapping[str, ArrayLike] | None = None,
    threads: int = 0,
) -> dict[str, OnnxModel]:
    """A frozen model for each RNN, GRU and LSTM node, those of subgraphs and functions included.

    They come in the file's order, by name. A node without a name takes that of its first output,
    and a name that repeats gets "#2", "#3" and so on.

    Args:
        path: A file, or a model that is loaded already.
        names: The nodes to read; all by default.
        inputs: Values for the graph's inputs, where weights depend on them.
        threads: As for `recurra.freeze`.
    """
    if isinstance(path, onnx.ModelProto):
        model, label, folder = path, "the model", ""
    else:
        model, label, folder = _read(path), os.fspath(path), os.path.dirname(path)
    # The operator sets follow the graph, so a file that was cut between fields lacks them.
    if not model.HasField("graph") or not model.opset_import:
        raise _core.ArgumentError(f"{label} is truncated, or is not an ONNX model")
    if model.functions:
        model = onnx.inliner.inline_local_functions(model)
    file = File({opset.domain: opset.version for opset in model.opset_import}, folder)
    known = {name: np.asarray(value) for name, value in (inputs or {}).items()}
    nodes = _recurrent_nodes(Scope(model.graph, file, known, None))
    if not nodes:
        raise _core.ArgumentError(f"{label} has no RNN, GRU or LSTM node")
    models = {}
    for name in nodes if names is None else names:
        if name not in nodes:
            raise _core.ArgumentError(f"{label} has no node {name!r}; it has {list(nodes)}")
        try:
            models[name] = _freeze(*nodes[name], threads)
        except (ValueError, OSError, onnx.checker.ValidationError) as error:
            raise _core.ArgumentError(f"{label}, node {name!r}: {error}") from error
    return models


def _read(path: str | os.PathLike[str]) -> onnx.ModelProto:
    try:
        return onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise _core.ArgumentError(f"{path} is truncated, or is not an ONNX model") from error


def _recurrent_nodes(root: Scope) -> dict[str, tuple[onnx.NodeProto, Scope]]:
    nodes = {}
    for node, scope in root.walk():
        # Other domains' operators, such as DynamicQuantizeLSTM, are found so as to be refused.
        if node.op_type.endswith(_OPERATORS):
            name = own = node.name or next(filter(None, node.output), node.op_type)
            copy = 1
            while name in nodes:
                name = f"{own}#{(copy := copy + 1)}"
            nodes[name] = node, scope
    return nodes


def _freeze(node: onnx.NodeProto, scope: Scope, threads: int) -> OnnxModel:
    if node.domain not in ("", "ai.onnx"):
        raise ValueError(f"the operator {node.domain}.{node.op_type} is not supported")
    given = {role: name for role, name in zip(_INPUTS, node.input, strict=False) if name}
    arrays, defaults = {}, {}
    for role in "WRBP":
        try:
            if role in given:
                arrays[role] = scope.value(given[role])
            elif role in "WR":
                raise ValueError(f"{role} is missing")
        except NotConstantError as error:
            raise ValueError(
                f"{role} depends on {error.args[0]!r}, which is not a constant; give its value in "
                "`inputs` if it is an input of the graph"
            ) from None
    for role in given.keys() & _INPUTS[4:7]:
        try:
            defaults[role] = scope.unexpanded(given[role])
        except NotConstantError:
            continue  # The caller gives it.
    attributes = {
        each.name: _decode(onnx.helper.get_attribute_value(each)) for each in node.attribute
    }
    return OnnxModel(from_onnx(OnnxNode(node.op_type, attributes, **arrays)), defaults, threads)


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) for item in value]
    return value.decode() if isinstance(value, bytes) else value
