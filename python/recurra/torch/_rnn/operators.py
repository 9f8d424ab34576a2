"""`recurra::rnn` and `recurra::rnn_backward` below autograd: their kernels and shape rules."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from recurra import _core
from recurra.torch._dispatch import LIBRARY, compute_type, is_intercepted, plain
from recurra.torch._rnn.arguments import INPUT_COUNT, Inputs, Network, Tensors, check, split

_SHARED_SCHEMA = (
    "Tensor input, Tensor? h_0, Tensor? c_0, Tensor? lengths, Tensor? batch_sizes, Tensor? resets, "
    "Tensor? dropout_seeds, Tensor?[] weights, str cell, int input_size, int hidden_size, "
    "int num_layers, bool bidirectional, int proj_size, bool skip_input, float cell_min, "
    "float cell_max, float dropout, str layout"
)
_TAGS = (torch.Tag.pt2_compliant_tag,)
LIBRARY.define(f"rnn({_SHARED_SCHEMA}, bool keep_reserve) -> Tensor[]", tags=_TAGS)
# `wanted` has an entry for each of the flat tensors, and the result one for each that is true.
LIBRARY.define(
    f"rnn_backward({_SHARED_SCHEMA}, Tensor reserve, Tensor?[] grads, bool[] wanted) -> Tensor[]",
    tags=_TAGS,
)


def to_operator(network: Network, tensors: Tensors) -> tuple[Any, ...]:
    """The arguments that both operators begin with."""
    return (*tensors[:INPUT_COUNT], list(tensors[INPUT_COUNT:]), *network)


def from_operator(arguments: Sequence[Any]) -> tuple[Any, ...]:
    """An operator's arguments as the network, the flat tensors and the rest."""
    end = INPUT_COUNT + 1 + len(Network._fields)
    tensors = (*arguments[:INPUT_COUNT], *arguments[INPUT_COUNT])
    rest = (tuple(value) if isinstance(value, list) else value for value in arguments[end:])
    return Network._make(arguments[INPUT_COUNT + 1 : end]), tensors, *rest


def launch_forward(network: Network, tensors: Tensors, keep_reserve: bool) -> list[Tensor]:
    if not is_intercepted():
        try:
            return _core.rnn_forward(network, tensors, keep_reserve, torch.get_num_threads())
        except _core.UnreadableTensorError:
            if any(isinstance(tensor, Tensor) and tensor.is_nested for tensor in tensors):
                raise  # The dispatcher would refuse it without naming it.
    return dispatch_forward(network, tensors, keep_reserve)


def dispatch_forward(network: Network, tensors: Tensors, keep_reserve: bool) -> list[Tensor]:
    """For callers that will see the reserve: the operator's kernel leaves none of it unwritten."""
    with torch._C._AutoDispatchBelowAutograd():
        return list(torch.ops.recurra.rnn(*to_operator(network, tensors), keep_reserve))


def launch_backward(
    network: Network, tensors: Tensors, reserve: Tensor, grads: Tensors, wanted: tuple[bool, ...]
) -> list[Tensor]:
    if not is_intercepted():
        try:
            threads = torch.get_num_threads()
            return _core.rnn_backward(network, tensors, reserve, grads, wanted, threads)
        except _core.UnreadableTensorError:
            pass
    with torch._C._AutoDispatchBelowAutograd():
        shared = to_operator(network, tensors)
        return list(torch.ops.recurra.rnn_backward(*shared, reserve, grads, wanted))


def _forward_kernel(*arguments: Any) -> list[Tensor]:
    network, tensors, keep_reserve = from_operator(arguments)
    tensors = tuple(map(plain, tensors))
    results = _core.rnn_forward(network, tensors, keep_reserve, torch.get_num_threads())
    lengths = split(tensors)[0].lengths
    if keep_reserve and lengths is not None:
        # An operator's results must depend on its arguments alone, and these rows are unwritten.
        rows = results[-1].transpose(1, 2) if network.layout == "batch_major" else results[-1]
        padding = torch.arange(rows.shape[1], device=rows.device).unsqueeze(1) >= lengths
        if rows.is_cpu:
            rows[:, padding] = 0
        else:  # Indexing by a mask would wait for the device.
            rows.masked_fill_(padding.unsqueeze(2), 0)
    return results


def _backward_kernel(*arguments: Any) -> list[Tensor]:
    network, tensors, reserve, grads, wanted = from_operator(arguments)
    # Some of autograd's formulas give zeros that have no memory.
    grads = tuple(None if grad is None or grad._is_zerotensor() else plain(grad) for grad in grads)
    return _core.rnn_backward(
        network, tuple(map(plain, tensors)), plain(reserve), grads, wanted, torch.get_num_threads()
    )


def _batch_size(network: Network, inputs: Inputs) -> int | torch.SymInt:
    if network.layout != "packed":
        return inputs.input.shape[1 if network.layout == "time_major" else 0]
    if inputs.h_0 is not None:
        return inputs.h_0.shape[1]
    if inputs.dropout_seeds is not None:
        return inputs.dropout_seeds.shape[0]
    assert inputs.batch_sizes is not None
    if inputs.input.is_meta and type(inputs.batch_sizes) is Tensor:
        return int(inputs.batch_sizes[0])
    return torch.library.get_ctx().new_dynamic_size()


def _forward_shapes(*arguments: Any) -> list[Tensor]:
    network, tensors, keep_reserve = from_operator(arguments)
    check(network, tensors)
    inputs, _ = split(tensors)
    input, steps = inputs.input, inputs.input.shape[:-1]
    states: tuple[Any, ...] = (_batch_size(network, inputs),)
    results = []
    if network.layout == "step":
        steps = torch.Size((1, *steps))
    else:
        states = (network.num_layers * network.directions, *states)
        results.append(input.new_empty((*steps, network.directions * network.state_sizes[0])))
    for initial, width in zip((inputs.h_0, inputs.c_0), network.state_sizes, strict=False):
        results.append((input if initial is None else initial).new_empty((*states, width)))
    if keep_reserve:
        shape = (network.num_layers, *steps, _core.rnn_reserve_width(network))
        results.append(input.new_empty(shape, dtype=compute_type(input.dtype)))
    return results


def _backward_shapes(*arguments: Any) -> list[Tensor]:
    _, tensors, _, _, wanted = from_operator(arguments)
    pairs = zip(tensors, wanted, strict=True)
    return [tensor.new_empty(tensor.shape) for tensor, is_wanted in pairs if is_wanted]


# One kernel takes every device and tensor layout, so that `_core` can refuse them by name.
LIBRARY.impl("rnn", _forward_kernel, "CompositeExplicitAutograd")
LIBRARY.impl("rnn_backward", _backward_kernel, "CompositeExplicitAutograd")
torch.library.register_fake("recurra::rnn", _forward_shapes, lib=LIBRARY)
torch.library.register_fake("recurra::rnn_backward", _backward_shapes, lib=LIBRARY)
