"""`recurra::transducer_joint`, `recurra::rnnt` and their backward operators.

The fields below are in the order in which `_core` reads them. A backward operator takes forward's
tensors, then any reserve and the incoming gradient. Its last option says which of the
differentiable tensors want a gradient, and it gives only those.
"""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any, NamedTuple

import torch
from torch import Tensor

from recurra import _core
from recurra.torch._dispatch import compute_type, stand_ins
from recurra.torch._rnn.arguments import Tensors
from recurra.torch._rnn.vmap import Axis
from recurra.torch._transducer.operator import Operator, Options

RESERVE_WIDTH = 4


class JointTensors(NamedTuple):
    encoded: Tensor
    predicted: Tensor
    dropout_seeds: Tensor | None
    encoded_lengths: Tensor
    predicted_lengths: Tensor
    packed_ends: Tensor | None


class JointOptions(NamedTuple):
    activation: str
    dropout: float
    packed_rows: int
    keep_mask: bool


class LossTensors(NamedTuple):
    logits: Tensor | None = None
    packed_ends: Tensor | None = None
    encoded: Tensor | None = None
    predicted: Tensor | None = None
    dropout_seeds: Tensor | None = None
    weight: Tensor | None = None
    bias: Tensor | None = None
    targets: Tensor | None = None
    frame_lengths: Tensor | None = None
    target_lengths: Tensor | None = None


class LossOptions(NamedTuple):
    packed_frames: int = 0
    normalized: bool = False
    clamp: float = 0.0
    activation: str = "none"
    dropout: float = 0.0
    blank: int = 0
    fastemit_lambda: float = 0.0
    keep_lattice: bool = False


_DIFFERENTIABLE = ("logits", "encoded", "predicted", "weight", "bias")


def _check(check: Callable[[Tensors, Options], None], tensors: Tensors, options: Options) -> None:
    """Runs the C validator on tensors that it cannot read. Values wait until the call runs."""
    devices = {str(tensor.device) for tensor in tensors if tensor is not None}
    if len(devices) > 1:
        raise _core.ArgumentError(f"the tensors are on {' and '.join(sorted(devices))}")
    if (examples := stand_ins(tensors)) is not None:
        check(tuple(examples), tuple(0 if isinstance(o, torch.SymInt) else o for o in options))


def _joint_shapes(tensors: Tensors, options: Options) -> list[Tensor]:
    _check(_core.joint_check, tensors, options)
    given, chosen = JointTensors._make(tensors), JointOptions._make(options)
    batch_size, frames, width = given.encoded.shape
    padded = (batch_size, frames, given.predicted.shape[1])
    nodes = padded if given.packed_ends is None else (chosen.packed_rows,)
    output = given.encoded.new_empty((*nodes, width))
    return [output, torch.empty_like(output, dtype=torch.bool)] if chosen.keep_mask else [output]


def _loss_shapes(tensors: Tensors, options: Options) -> list[Tensor]:
    _check(_core.rnnt_check, tensors, options)
    given: Any = LossTensors._make(tensors)
    chosen = LossOptions._make(options)
    leader = given.encoded if given.logits is None else given.logits
    if given.logits is None:
        lattice = (*leader.shape[:2], given.predicted.shape[1])
    elif given.packed_ends is None:
        lattice = leader.shape[:3]
    else:
        lattice = (given.targets.shape[0], chosen.packed_frames, given.targets.shape[1] + 1)
    shapes = [lattice[:1], (*lattice, RESERVE_WIDTH), *[lattice] * 2 * chosen.keep_lattice]
    return [leader.new_empty(shape, dtype=compute_type(leader.dtype)) for shape in shapes]


def _axes(names: Sequence[str], tensors: Tensors) -> list[Axis]:
    """Packed tensors have no batch axis into which vmap could fold its own."""
    packed = tensors[names.index("packed_ends")] is not None
    return ["shared" if packed or name in ("weight", "bias") else 0 for name in names]


def _define(
    name: str,
    tensor_names: Sequence[str],
    option_schema: str,
    kernels: Sequence[Callable[[Tensors, Options, int], list[Tensor]]],
    shapes: Callable[[Tensors, Options], list[Tensor]],
    result_count: Callable[[bool], int],
    saves_reserve: bool,
) -> Operator:
    """Forward's last option asks for further results, and sets `result_count`."""
    backward_names = (*tensor_names, *["reserve"] * saves_reserve, "grad")
    differentiable = [index for index, each in enumerate(tensor_names) if each in _DIFFERENTIABLE]

    def pick(items: Sequence[Any], options: Options) -> list[Any]:
        return [items[index] for index in compress(differentiable, options[-1])]

    def forward_axes(tensors: Tensors, options: Options) -> tuple[list[Axis], list[Axis]]:
        axes = _axes(tensor_names, tensors)
        return axes, axes[:1] * result_count(options[-1])

    def backward_axes(tensors: Tensors, options: Options) -> tuple[list[Axis], list[Axis]]:
        axes = _axes(backward_names, tensors)
        return axes, pick(axes, options)

    backward = Operator(
        f"{name}_backward",
        backward_names,
        f"{option_schema.rpartition(', ')[0]}, bool[] wanted",
        kernels[1],
        lambda tensors, options: [each.new_empty(each.shape) for each in pick(tensors, options)],
        backward_axes,
    )

    def pull_back(
        saved: Tensors, options: Options, grad: Tensor, wanted: Sequence[bool]
    ) -> Tensors:
        chosen = [wanted[index] for index in differentiable]
        gradients = iter(backward((*saved, grad), (*options[:-1], chosen)))
        return tuple(next(gradients) if is_wanted else None for is_wanted in wanted)

    return Operator(
        name,
        tensor_names,
        option_schema,
        kernels[0],
        shapes,
        forward_axes,
        pull_back,
        saves_reserve,
    )


joint = _define(
    "transducer_joint",
    JointTensors._fields,
    "str activation, float dropout, SymInt packed_rows, bool keep_mask",
    (_core.joint_forward, _core.joint_backward),
    _joint_shapes,
    result_count=lambda keep_mask: 2 if keep_mask else 1,
    saves_reserve=False,
)
"""Gives the output, and any mask."""

loss = _define(
    "rnnt",
    LossTensors._fields,
    "SymInt packed_frames, bool normalized, float clamp, str activation, float dropout, "
    "SymInt blank, float fastemit_lambda, bool keep_lattice",
    (_core.rnnt_forward, _core.rnnt_backward),
    _loss_shapes,
    result_count=lambda keep_lattice: 4 if keep_lattice else 2,
    saves_reserve=True,
)
"""Gives the losses in the compute type, the reserve, and any alpha and beta."""
