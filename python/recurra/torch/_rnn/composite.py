"""The recurrent operation in PyTorch operators, one step at a time.

It is slow, but can be differentiated to any order and in either mode, and runs on any device.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import compress
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from recurra.torch._dispatch import BACKEND_DEVICES, compute_type
from recurra.torch._rnn import dropout_masks
from recurra.torch._rnn.arguments import WEIGHT_NAMES, Inputs, Network, Tensors, check, split


def _step(network: Network, driven: Tensor, states: list[Tensor], weights: Tensors) -> list[Tensor]:
    _, weight_hh, _, bias_hh, weight_hr = weights
    assert weight_hh is not None
    recurrent = functional.linear(states[0], weight_hh, bias_hh)
    if network.cell == "gru":
        (r_x, z_x, n_x), (r_h, z_h, n_h) = driven.chunk(3, -1), recurrent.chunk(3, -1)
        z = torch.sigmoid(z_x + z_h)
        return [(1 - z) * torch.tanh(n_x + torch.sigmoid(r_x + r_h) * n_h) + z * states[0]]
    if network.cell != "lstm":
        return [(torch.tanh if network.cell == "tanh" else torch.relu)(driven + recurrent)]
    i, f, g, o = (driven + recurrent).chunk(4, -1)
    c = torch.sigmoid(f) * states[1] + torch.sigmoid(i) * torch.tanh(g)
    if network.cell_min or network.cell_max:
        c = c.clamp(network.cell_min, network.cell_max)
    h = torch.sigmoid(o) * torch.tanh(c)
    return [h if weight_hr is None else functional.linear(h, weight_hr), c]


def _sweep(
    network: Network,
    input: Tensor,
    states: list[Tensor],
    weights: Tensors,
    masks: tuple[Tensor, Tensor],
    reverse: bool,
) -> tuple[Tensor, list[Tensor]]:
    """One direction of one layer. The masks of valid steps and of resets are [T, B, 1]."""
    weight_ih, weight_hh, bias_ih, _, _ = weights
    assert weight_hh is not None
    if weight_ih is None:
        driven = input.repeat(1, 1, weight_hh.shape[0] // network.hidden_size)
    else:
        driven = functional.linear(input, weight_ih)
    if bias_ih is not None:
        driven = driven + bias_ih
    valid, resets = masks
    if reverse:  # A boundary is met after its segment's first step, not before it.
        resets = torch.cat([resets[1:], torch.zeros_like(resets[:1])])

    outputs = []
    steps = list(zip(driven.unbind(), valid.unbind(), resets.unbind(), strict=True))
    for step_driven, is_valid, is_reset in steps[::-1] if reverse else steps:
        states = [state.masked_fill(is_reset, 0) for state in states]
        stepped = _step(network, step_driven, states, weights)
        states = [torch.where(is_valid, *pair) for pair in zip(stepped, states, strict=True)]
        outputs.append(torch.where(is_valid, stepped[0], 0))
    if not outputs:
        return states[0].expand(0, -1, -1), states
    return torch.stack(outputs[::-1] if reverse else outputs), states


def _time_major(network: Network, inputs: Inputs) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """The [T, B] mask of valid steps, and the function that lays a tensor out as it is."""
    device = inputs.input.device
    if inputs.batch_sizes is not None:
        sizes = inputs.batch_sizes.to(device).unsqueeze(1)
        sequences = torch.arange(int(inputs.batch_sizes[0]), device=device)
        valid = sequences < sizes
        rows = (sizes.cumsum(0) - sizes + sequences) * valid
        return valid, lambda tensor: tensor[rows]

    def arrange(tensor: Tensor) -> Tensor:
        if network.layout == "step":
            return tensor.unsqueeze(0)
        return tensor.transpose(0, 1) if network.layout == "batch_major" else tensor

    steps, batch_size, _ = arrange(inputs.input).shape
    if inputs.lengths is None:
        return torch.ones((steps, batch_size), dtype=torch.bool, device=device), arrange
    return torch.arange(steps, device=device).unsqueeze(1) < inputs.lengths, arrange


def _drop(network: Network, output: Tensor, seeds: Tensor | None, layer: int) -> Tensor:
    if seeds is None or layer == network.num_layers - 1:
        return output
    if output.device.type in BACKEND_DEVICES:
        return dropout_masks.drop(output, seeds, layer, network.dropout)
    return functional.dropout(output, network.dropout)


def _run_layers(network: Network, inputs: Inputs, weights: Tensors) -> list[Tensor]:
    dtype = inputs.input.dtype
    wide = compute_type(dtype)
    valid, arrange = _time_major(network, inputs)
    resets = torch.zeros_like(valid) if inputs.resets is None else arrange(inputs.resets) & valid
    masks = valid.unsqueeze(2), resets.unsqueeze(2)
    signal = torch.where(masks[0], arrange(inputs.input).to(wide), 0)
    weights = tuple(None if weight is None else weight.to(wide) for weight in weights)

    initial = []
    for state, width in zip((inputs.h_0, inputs.c_0), network.state_sizes, strict=False):
        shape = (network.num_layers * network.directions, valid.shape[1], width)
        initial.append(inputs.input.new_zeros(shape) if state is None else state.reshape(shape))

    finals = []
    for layer in range(network.num_layers):
        outputs = []
        for direction in range(network.directions):
            index = layer * network.directions + direction
            own = weights[index * len(WEIGHT_NAMES) :][: len(WEIGHT_NAMES)]
            states = [state[index].to(wide) for state in initial]
            output, states = _sweep(network, signal, states, own, masks, reverse=direction == 1)
            outputs.append(output)
            finals.append(states)
        signal = _drop(network, torch.cat(outputs, 2), inputs.dropout_seeds, layer)

    by_kind = zip(zip(*finals, strict=True), initial, strict=True)
    states = [torch.stack(final).to(like.dtype) for final, like in by_kind]
    if network.layout == "step":
        return [state.squeeze(0) for state in states]
    output = signal[valid] if network.layout == "packed" else arrange(signal)
    return [output.to(dtype), *states]


def forward(network: Network, tensors: Tensors) -> list[Tensor]:
    inputs, weights = split(tensors)
    if not torch._C._is_any_autocast_enabled():
        return _run_layers(network, inputs, weights)
    with torch.autocast(inputs.input.device.type, enabled=False):
        return _run_layers(network, inputs, weights)


def checked_forward(network: Network, tensors: Tensors) -> list[Tensor]:
    if not torch.compiler.is_dynamo_compiling():
        check(network, tensors)
    return forward(network, tensors)


def backward(
    network: Network, tensors: Tensors, grads: Tensors, wanted: Sequence[bool]
) -> Sequence[Tensor]:
    return pull_back(lambda values: forward(network, values), tensors, grads, wanted)


@contextmanager
def _without_saved_tensor_hooks() -> Iterator[None]:
    """`torch.func` refuses to run under them, as inside `save_on_cpu`."""
    engine: Any = torch._C._autograd
    removed = []
    while hooks := engine._top_saved_tensors_default_hooks(True):
        removed.append(hooks)
        engine._pop_saved_tensors_default_hooks()
    try:
        yield
    finally:
        for hooks in reversed(removed):
            engine._push_saved_tensors_default_hooks(*hooks)


def pull_back(
    function: Callable[[Tensors], Sequence[Tensor]],
    arguments: Tensors,
    grads: Tensors,
    wanted: Sequence[bool],
) -> Sequence[Tensor]:
    """The gradients of the wanted arguments. A result's gradient may be None for zeros."""

    def of_wanted(*values: Tensor) -> tuple[Tensor, ...]:
        remaining = iter(values)
        pairs = zip(arguments, wanted, strict=True)
        return tuple(function(tuple(next(remaining) if free else held for held, free in pairs)))

    with _without_saved_tensor_hooks():
        results, pull = torch.func.vjp(of_wanted, *compress(arguments, wanted))[:2]
    pairs = zip(results, grads, strict=True)
    return tuple(pull(tuple(torch.zeros_like(r) if grad is None else grad for r, grad in pairs)))
