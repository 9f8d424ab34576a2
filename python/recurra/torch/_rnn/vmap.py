"""`torch.vmap` by folding the mapped axis into the batch, or by a loop where weights differ.

Sequence b of mapped item v becomes sequence b * V + v. That keeps a packed batch sorted, so packed
rows fold in the same way, and each batch size is multiplied by V.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from recurra.torch._rnn.arguments import INPUT_COUNT, Network, Tensors

# A tensor's batch axis; or that all sequences share the tensor; or that it counts sequences.
Axis = int | Literal["shared", "counts"]


def _step_axis(network: Network) -> int:
    return 1 if network.layout == "time_major" else 0


def _state_axis(network: Network) -> int:
    return 0 if network.layout == "step" else 1


def reserve_axis(network: Network) -> Axis:
    return 2 if network.layout == "step" else 1 + _step_axis(network)


def tensor_axes(network: Network, count: int) -> list[Axis]:
    step, state = _step_axis(network), _state_axis(network)
    weights: list[Axis] = ["shared"] * (count - INPUT_COUNT)
    return [step, state, state, 0, "counts", step, 0, *weights]


def result_axes(network: Network) -> list[Axis]:
    """Those of the output and the final states."""
    states: list[Axis] = [_state_axis(network)] * len(network.state_sizes)
    return states if network.layout == "step" else [_step_axis(network), *states]


def _fold(tensor: Tensor | None, mapped: int | None, axis: Axis, size: int) -> Tensor | None:
    if tensor is None or axis == "shared":
        return tensor
    if axis == "counts":
        return tensor * size
    if mapped is None:
        tensor, mapped = tensor.expand(size, *tensor.shape), 0
    return tensor.movedim(mapped, axis + 1).flatten(axis, axis + 1)


def map_operation(
    operation: Callable[[tuple[Any, ...]], Sequence[Tensor]],
    arguments: Tensors,
    mapped_axes: Sequence[int | None],
    size: int,
    *,
    argument_axes: Sequence[Axis],
    result_axes: Sequence[Axis],
) -> tuple[tuple[Tensor, ...], tuple[int, ...]]:
    """The results, and where the mapped axis lies in each."""
    described = list(zip(arguments, mapped_axes, argument_axes, strict=True))
    batch_axes = [axis for axis in result_axes if isinstance(axis, int)]
    if len(batch_axes) == len(result_axes) and all(
        mapped is None or isinstance(axis, int) for _, mapped, axis in described
    ):
        folded = operation(tuple(_fold(*argument, size) for argument in described))
        results = (
            result.unflatten(axis, (result.shape[axis] // size, size))
            for result, axis in zip(folded, batch_axes, strict=True)
        )
        return tuple(results), tuple(axis + 1 for axis in batch_axes)

    def item(index: int) -> Tensors:
        return tuple(
            tensor if tensor is None or mapped is None else tensor.select(mapped, index)
            for tensor, mapped, _ in described
        )

    items = [operation(item(index)) for index in range(size)]
    return tuple(map(torch.stack, zip(*items, strict=True))), (0,) * len(result_axes)
