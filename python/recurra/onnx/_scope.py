"""The values that a graph's names have whatever its inputs are."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

_RANDOM_OPERATORS = ("Random", "Bernoulli", "Multinomial")
_MOST_AXES = 8


class NotConstantError(Exception):
    """Its argument is the name of a value that is known only when the graph runs."""


@dataclass(frozen=True)
class File:
    opsets: dict[str, int]
    folder: str
    """Where its external data is."""
    assumed_size: int | None = None
    """If given, what every axis of a tensor that is not constant is taken to measure."""


class Scope:
    """One graph. It computes only what is asked for, and reads no other external data."""

    def __init__(
        self, graph: onnx.GraphProto, file: File, known: Mapping[str, Any], outer: "Scope | None"
    ) -> None:
        self._graph, self._file, self._outer = graph, file, outer
        self._known, self._values = known, dict(known)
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
        # A loop, since a graph may be far deeper than Python's stack.
        owner = self._owner(name)
        pending = [] if name in owner._values else [(owner, name)]
        while pending:
            scope, latest = pending[-1]
            if needed := scope._settle(latest):
                pending.append((scope._owner(needed), needed))
            else:
                pending.pop()
        if isinstance(value := owner._values[name], NotConstantError):
            raise value
        return value

    def unexpanded(self, name: str) -> Any:
        """The value, or its one row if it repeats a constant for a batch of any size.

        Exporters spell that in many ways, so it is recognised by trying two sizes.
        """
        try:
            return self.value(name)
        except NotConstantError:
            one, two = (self._assuming(size).value(name) for size in (1, 2))
            fits = one.ndim == two.ndim and all(
                ours in (1, theirs) for ours, theirs in zip(one.shape, two.shape, strict=True)
            )
            if not fits or (one != two).any():
                raise
            return one

    def _assuming(self, size: int) -> "Scope":
        outer = self._outer and self._outer._assuming(size)
        return Scope(self._graph, replace(self._file, assumed_size=size), self._known, outer)

    def _owner(self, name: str) -> "Scope":
        own = (self._values, self._initializers, self._producers, self._inputs)
        if self._outer is None or any(name in names for names in own):
            return self
        return self._outer._owner(name)

    def _settle(self, name: str) -> str | None:
        """Records the value or why there is none, or else gives the name that must come first."""
        if name in self._initializers:
            self._values[name] = self._read(self._initializers[name])
            return None
        self._values[name] = NotConstantError(name)  # It also ends a cycle.
        if (node := self._producers.get(name)) is None:
            return None
        for needed in filter(None, node.input):
            if needed not in (values := self._owner(needed)._values):
                return str(needed)
            if not isinstance(values[needed], NotConstantError):
                continue
            self._values[name] = values[needed]
            if node.op_type == "Shape" and self._file.assumed_size:
                bounds = {each.name: each.i for each in node.attribute}
                shape = np.full(_MOST_AXES, self._file.assumed_size, np.int64)
                self._values[name] = shape[bounds.get("start") : bounds.get("end")]
            return None
        try:
            self._values.update(zip(node.output, self._run(node), strict=False))
        except NotConstantError as error:
            self._values[name] = error
        except (ValueError, IndexError, TypeError, RuntimeError):
            if not self._file.assumed_size:  # Assumed sizes need not suit every node.
                raise
        return None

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
