"""The description of one call to the kernels, which JAX carries as a primitive's parameter."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

Shape = tuple[Any, ...]
"""Sizes are integers, or symbols under `jax.export`."""

RESERVE = 0


@dataclass(frozen=True)
class Tensor:
    """One of an operation's tensors, or its derivative."""

    number: int
    """The reserve is 0, the outputs follow, and then the inputs."""
    batch_axis: int | None
    """None if all sequences share the tensor."""
    item_shape: Shape
    """Without the batch axis, whose size `vmap` and sharding change."""
    dtype: np.dtype[Any]
    is_derivative: bool = False

    @classmethod
    def of(cls, number: int, batch_axis: int | None, shape: Shape, dtype: Any) -> "Tensor":
        item_shape = tuple(size for axis, size in enumerate(shape) if axis != batch_axis)
        return cls(number, batch_axis, item_shape, np.dtype(dtype))

    def shape(self, batch_size: Any) -> Shape:
        if self.batch_axis is None:
            return self.item_shape
        return (
            *self.item_shape[: self.batch_axis],
            batch_size,
            *self.item_shape[self.batch_axis :],
        )

    def derivative(self) -> "Tensor":
        return replace(self, is_derivative=True)

    @property
    def slot(self) -> int:
        return 2 * self.number + self.is_derivative


@dataclass(frozen=True, repr=False)
class Call:
    """An operation, or one of its two first derivatives.

    "forward" takes the inputs, and gives outputs and perhaps the reserve. The others take the
    inputs and the reserve too: "tangent" maps derivatives of inputs to those of outputs, and
    "backward" is its transpose. Each names only the results that are wanted.
    """

    operation: str
    attributes: tuple[tuple[str, int | float | str], ...]
    reserve: Tensor
    operands: tuple[Tensor, ...]
    """The first has a batch axis."""
    results: tuple[Tensor, ...]
    required: tuple[Tensor, ...]
    """The results that the kernels write even if nobody wants them."""
    stage: Literal["forward", "tangent", "backward"] = "forward"
    group_rank: int = 0
    """Arrays have this many further axes in front, and the operation runs once for each index into
    them. An operand's size there may be 1, to broadcast."""

    def batch_size(self, operands: Sequence[Any]) -> Any:
        assert self.operands[0].batch_axis is not None
        return operands[0].shape[self.group_rank + self.operands[0].batch_axis]

    def __repr__(self) -> str:
        slots = [[tensor.slot for tensor in side] for side in (self.operands, self.results)]
        return f"{self.operation}_{self.stage}({dict(self.attributes)}, {slots[0]} -> {slots[1]})"
