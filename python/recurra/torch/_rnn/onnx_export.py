"""The recurrent operation as ONNX's RNN, GRU and LSTM nodes, for `torch.onnx.export`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from recurra.torch._rnn.arguments import WEIGHT_NAMES, Network, Tensors, check, split
from recurra.weights import Architecture, Entry, Weights, to_onnx


def is_active() -> bool:
    return torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export()


def can_express(network: Network, tensors: Tensors) -> bool:
    """ONNX's nodes have nothing like resets, the clamp, packed input or dropout."""
    unusual = network.cell_min or network.cell_max or network.dropout
    return not unusual and network.layout != "packed" and split(tensors)[0].resets is None


def forward(network: Network, tensors: Tensors) -> list[Tensor]:
    check(network, tensors)
    inputs, flat_weights = split(tensors)
    x, lengths = inputs.input, inputs.lengths
    initial = [inputs.h_0, inputs.c_0][: len(network.state_sizes)]
    if network.layout == "step":
        x, initial = x.unsqueeze(0), [s if s is None else s.unsqueeze(0) for s in initial]
    elif network.layout == "batch_major":
        x = x.transpose(0, 1)  # onnxruntime runs only layout 0.

    size, count = len(WEIGHT_NAMES), network.directions
    entries = [Entry(*flat_weights[at : at + size]) for at in range(0, len(flat_weights), size)]
    finals = []
    for at in range(0, len(entries), count):
        states = [state if state is None else state[at : at + count] for state in initial]
        x, *final = _layer(network, entries[at : at + count], x, states, lengths)
        finals.append(final)
    results = [torch.cat(each) for each in zip(*finals, strict=True)]
    if lengths is not None:  # For length 0, onnxruntime gives zeros instead of the initial state.
        results = [
            final if state is None else torch.where(lengths.unsqueeze(1) > 0, final, state)
            for final, state in zip(results, initial, strict=True)
        ]
    if network.layout == "step":
        return [state.squeeze(0) for state in results]
    return [x.transpose(0, 1) if network.layout == "batch_major" else x, *results]


def _layer(
    network: Network,
    entries: Sequence[Entry],
    x: Tensor,
    states: list[Tensor | None],
    lengths: Tensor | None,
) -> list[Tensor]:
    hidden_size = network.hidden_size
    if entries[0].weight_ih is None:
        identity = torch.eye(hidden_size, dtype=x.dtype, device=x.device)
        every_gate = identity.repeat(entries[0].weight_hh.shape[0] // hidden_size, 1)
        entries = [entry._replace(weight_ih=every_gate) for entry in entries]
    if network.proj_size:
        projection = torch.stack([entry.weight_hr.T for entry in entries])
        x, entries = _without_projection(x, entries, states[0], lengths)
        states = [None, states[1]]
    direction = "bidirectional" if network.bidirectional else "forward"
    architecture = Architecture(network.cell, x.shape[2], hidden_size, direction=direction)
    (node,) = to_onnx(Weights(architecture, entries))
    state_shape = (len(entries), x.shape[1], hidden_size)
    y, h_n, *c_n = torch.onnx.ops.symbolic_multi_out(
        node.op_type,
        [x, node.W, node.R, node.B, None if lengths is None else lengths.int(), *states],
        dict(node.attributes),
        dtypes=[x.dtype] * (1 + len(states)),
        shapes=[(x.shape[0], *state_shape), *[state_shape] * len(states)],
    )
    if network.proj_size:
        y, h_n = y @ projection, h_n @ projection
    return [y.transpose(1, 2).flatten(2), h_n, *c_n]


def _without_projection(
    x: Tensor, entries: Sequence[Entry], h_0: Tensor | None, lengths: Tensor | None
) -> tuple[Tensor, list[Entry]]:
    """A plain LSTM whose output, once projected, is that of the projected one.

    Its recurrent matrix takes in the projection. h_0 is projected already, so it enters as further
    inputs, which are zero except at each direction's first step.
    """
    if h_0 is not None:
        steps = torch.arange(x.shape[0], device=x.device).reshape(-1, 1, 1)
        last = steps[-1:] if lengths is None else lengths.unsqueeze(1) - 1
        firsts: tuple[int | Tensor, ...] = (0, last)
        starts = zip(h_0.unbind(), firsts, strict=False)
        x = torch.cat([x, *(torch.where(steps == first, h, 0) for h, first in starts)], 2)
    plain = []
    for direction, entry in enumerate(entries):
        further = [entry.weight_hh * (other == direction) for other in range(len(entries))]
        weight_ih = entry.weight_ih if h_0 is None else torch.cat([entry.weight_ih, *further], 1)
        plain.append(Entry(weight_ih, entry.weight_hh @ entry.weight_hr, *entry[2:4]))
    return x, plain
