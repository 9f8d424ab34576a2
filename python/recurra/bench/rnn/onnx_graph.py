"""A problem as an ONNX graph: one recurrent node a layer, with static shapes.

Each layer has its own state inputs and outputs, and the last output keeps ONNX's layout, so that
a runtime spends no time on slicing, joining or transposing them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, ValueInfoProto, helper, numpy_helper

from recurra.bench.rnn.problem import RnnProblem
from recurra.bench.suite import Array

OPERATORS = {"lstm": "LSTM", "gru": "GRU", "tanh": "RNN", "relu": "RNN"}
GATE_ORDER = {"lstm": (0, 3, 1, 2), "gru": (1, 0, 2), "tanh": (0,), "relu": (0,)}
"""For each of ONNX's gates, its position in PyTorch's order."""


class OnnxGraph:
    def __init__(self, problem: RnnProblem) -> None:
        case = problem.case
        self.problem = problem
        self.inputs: dict[str, Array] = {"x0": problem.x}
        if case.ragged:
            self.inputs["lengths"] = problem.lengths.astype(np.int32)
        y_shape = (case.time, case.directions, case.batch, case.hidden)
        self.outputs: dict[str, Array] = {f"y{case.layers - 1}": np.empty(y_shape, np.float32)}
        self._constants: dict[str, Array] = {}
        self._nodes: list[NodeProto] = []
        for layer in range(case.layers):
            if layer:
                self._join_directions(f"y{layer - 1}", f"x{layer}")
            self._add_layer(layer)

    def serialize(self) -> bytes:
        constants = [numpy_helper.from_array(a, name) for name, a in self._constants.items()]
        inputs, outputs = _declare(self.inputs), _declare(self.outputs)
        graph = helper.make_graph(self._nodes, "rnn", inputs, outputs, constants)
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
        return bytes(model.SerializeToString())

    def read(self, outputs: Sequence[Array]) -> dict[str, Array]:
        y, *finals = outputs
        count = len(self.problem.states)
        states = {n: np.concatenate(finals[i::count]) for i, n in enumerate(self.problem.states)}
        return {"y": y.transpose(0, 2, 1, 3).reshape(self.problem.dy.shape), **states}

    def _add_layer(self, layer: int) -> None:
        case = self.problem.case
        directions = [self.problem.direction_weights(layer, d) for d in range(case.directions)]
        w, r, b_w, b_r = (
            np.stack([_reorder_gates(weight, case.cell) for weight in same_kind])
            for same_kind in zip(*directions, strict=True)
        )
        weights = {f"w{layer}": w, f"r{layer}": r, f"b{layer}": np.hstack([b_w, b_r])}
        self._constants.update(weights)
        inputs, outputs = [f"x{layer}", *weights, "lengths" if case.ragged else ""], [f"y{layer}"]
        for name, state in self.problem.states.items():
            inputs.append(f"initial_{name}{layer}")
            outputs.append(f"final_{name}{layer}")
            self.inputs[inputs[-1]] = np.split(state, case.layers)[layer]
            self.outputs[outputs[-1]] = np.empty_like(self.inputs[inputs[-1]])
        attributes: dict[str, Any] = {
            "hidden_size": case.hidden,
            "direction": "bidirectional" if case.directions == 2 else "forward",
        }
        if case.cell == "gru":
            attributes["linear_before_reset"] = 1
        elif case.cell != "lstm":
            attributes["activations"] = [case.cell.capitalize()] * case.directions
        self._nodes.append(helper.make_node(OPERATORS[case.cell], inputs, outputs, **attributes))

    def _join_directions(self, y: str, x: str) -> None:
        if self.problem.case.directions == 2:
            self._nodes.append(helper.make_node("Transpose", [y], [f"{y}_t"], perm=[0, 2, 1, 3]))
            self._constants["joined_shape"] = np.array(self.problem.dy.shape, np.int64)
            self._nodes.append(helper.make_node("Reshape", [f"{y}_t", "joined_shape"], [x]))
        else:
            self._constants["direction_axis"] = np.array([1], np.int64)
            self._nodes.append(helper.make_node("Squeeze", [y, "direction_axis"], [x]))


def _reorder_gates(weight: Array, cell: str) -> Array:
    gates = np.split(weight, len(GATE_ORDER[cell]))
    return np.concatenate([gates[index] for index in GATE_ORDER[cell]])


def _declare(arrays: dict[str, Array]) -> list[ValueInfoProto]:
    return [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in arrays.items()
    ]
