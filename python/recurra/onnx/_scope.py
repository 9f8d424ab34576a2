"""The values that a graph's names have whatever its inputs are."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

_RANDOM_OPERATORS = ("Random", "Bernoulli", "Multinomial")


class NotConstantError(Exception):
    """Its argument is the name of a value that is known only when the graph runs."""


@dataclass(frozen=True)
class File:
    opsets: dict[str, int]
    folder: str
    """Where its external data is."""


class Scope:
    """One graph. It computes only what is asked for, and reads no other external data."""

    def __init__(
        self, graph: onnx.GraphProto, file: File, known: Mapping[str, Any], outer: "Scope | None"
    ) -> None:
        self._graph, self._file, self._outer = graph, file, outer
        self._values = dict(known)
        self._inputs = {value.name for value in graph.input}
        self._initializers = {tensor.name: tensor for tensor in graph.initializer}
        self._producers = {name: node for node in graph.node for name in node.output}

    def walk(self) -> Iterator[tuple[onnx.NodeProto, "Scope"]]:
        """Every node with its scope, those of subgraphs included."""
        for node in self._graph.node:
            yield node, self
            for graph in _subgraphs(node).values():
                yield from Scope(graph, self._file, {}, self).walk()

    def value(self, name: str) -> Any:
        owner = self._owner(name)
        if name not in owner._values:
            if name in owner._initializers:
                owner._values[name] = self._read(owner._initializers[name])
            else:
                # Taken out while it runs, so that a cycle ends as an unknown name.
                node = owner._producers.pop(name)
                try:
                    owner._values.update(zip(node.output, owner._run(node), strict=False))
                finally:
                    owner._producers[name] = node
        return owner._values[name]

    def unexpanded(self, name: str) -> Any:
        """The value, or what it repeats if it is a constant expanded to a shape that is not."""
        try:
            return self.value(name)
        except NotConstantError:
            owner = self._owner(name)
            if owner._producers[name].op_type != "Expand":
                raise
            return owner.value(owner._producers[name].input[0])

    def _owner(self, name: str) -> "Scope":
        if name in self._values or name in self._initializers or name in self._producers:
            return self
        if self._outer is None or name in self._inputs:
            raise NotConstantError(name)
        return self._outer._owner(name)

    def _read(self, tensor: onnx.TensorProto) -> Any:
        return numpy_helper.to_array(tensor, self._file.folder)

    def _run(self, node: onnx.NodeProto) -> list[Any]:
        inputs = {name: self.value(name) for name in node.input if name}
        if node.op_type == "If":
            branch = _subgraphs(node)["then_branch" if inputs[node.input[0]] else "else_branch"]
            scope = Scope(branch, self._file, {}, self)
            return [scope.value(output.name) for output in branch.output]
        if node.op_type.startswith(_RANDOM_OPERATORS) or _subgraphs(node):
            raise NotConstantError(node.output[0])
        if node.op_type == "Constant" and node.attribute[0].name == "value":
            return [self._read(node.attribute[0].t)]
        # As a graph, since a lone node would be run by the newest version of its operator.
        given, wanted = (
            [onnx.helper.make_empty_tensor_value_info(name) for name in names]
            for names in (inputs, node.output)
        )
        graph = onnx.helper.make_graph([node], "constant", given, wanted)
        return list(ReferenceEvaluator(graph, opsets=self._file.opsets).run(None, inputs))


def _subgraphs(node: onnx.NodeProto) -> dict[str, onnx.GraphProto]:
    return {attribute.name: attribute.g for attribute in node.attribute if attribute.HasField("g")}
