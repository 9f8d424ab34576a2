"""A float64 reference that runs each segment of each sequence on its own, and ways to compare."""

import copy
from itertools import pairwise

import recurra.torch as rt
import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence
from torch.utils._pytree import tree_leaves, tree_map_only

KINDS = ["tanh", "relu", "lstm", "gru"]
CELLS = ["RNNCell", "LSTMCell", "GRUCell"]

# Of the largest magnitude in the expected tensor, or of 1 if that is less.
TOLERANCES = {torch.float64: 1e-11, torch.float32: 2e-5, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def make_layer(kind, *args, library=rt, **kwargs):
    if kind in ("tanh", "relu"):
        return library.RNN(*args, nonlinearity=kind, **kwargs)
    return getattr(library, kind.upper())(*args, **kwargs)


def layer_and_peer(kind, *args, **kwargs):
    peer = make_layer(kind, *args, library=nn, **kwargs)
    return rt.accelerate(copy.deepcopy(peer)), peer


def random_state(module, *batch, dtype=None, requires_grad=False):
    is_layer = isinstance(module, nn.RNNBase)
    leading = (module.num_layers * (1 + module.bidirectional), *batch) if is_layer else batch
    options = {"dtype": dtype or next(module.parameters()).dtype, "requires_grad": requires_grad}
    h = torch.randn(*leading, getattr(module, "proj_size", 0) or module.hidden_size, **options)
    if isinstance(module, (nn.LSTM, nn.LSTMCell)):
        return h, torch.randn(*leading, module.hidden_size, **options)
    return h


def tensors_of(results):
    leaves = tree_leaves(results, is_leaf=lambda node: isinstance(node, PackedSequence))
    leaves = [leaf.data if isinstance(leaf, PackedSequence) else leaf for leaf in leaves]
    return [leaf for leaf in leaves if leaf is not None]


def map_tensors(function, tree):
    return tree_map_only(torch.Tensor, function, tree)


def assert_matches(actual, expected, dtype=None):
    actual, expected = tensors_of(actual), tensors_of(expected)
    assert len(actual) == len(expected) > 0
    for ours, theirs in zip(actual, expected, strict=True):
        scale = max(1.0, theirs.detach().abs().max().item()) if theirs.numel() else 1.0
        tolerance = TOLERANCES[dtype or ours.dtype] * scale
        torch.testing.assert_close(ours.double(), theirs.double(), atol=tolerance, rtol=0)


def assert_same_bits(actual, expected):
    torch.testing.assert_close(tensors_of(actual), tensors_of(expected), atol=0, rtol=0)


def with_gradients(results, sources):
    """The results, then the sources' gradients under fixed cotangents that any type can hold."""
    results, sources = tensors_of(results), tensors_of(sources)
    generator = torch.Generator().manual_seed(1)
    total = sum(
        (result * (torch.randint(-8, 9, result.shape, generator=generator) / 8)).sum()
        for result in results
    )
    if not total.requires_grad:  # The reference, with no valid step and no initial state.
        return [*results, *map(torch.zeros_like, sources)]
    return [*results, *torch.autograd.grad(total, sources, materialize_grads=True)]


def run_with_gradients(module, input, hx=None, **options):
    data = input.data if isinstance(input, PackedSequence) else input
    data, hx = map_tensors(lambda tensor: tensor.detach().requires_grad_(), (data, hx))
    input = input._replace(data=data) if isinstance(input, PackedSequence) else data
    return with_gradients(module(input, hx, **options), (data, hx, list(module.parameters())))


def _reference_step(layer, suffix, x, h, c):
    def weight(name):
        return getattr(layer, name + suffix, None)

    size = layer.hidden_size
    from_h = weight("weight_hh") @ h
    from_x = (
        x.repeat(len(from_h) // size) if weight("weight_ih") is None else weight("weight_ih") @ x
    )
    if layer.bias:
        from_x, from_h = from_x + weight("bias_ih"), from_h + weight("bias_hh")
    total = (from_x + from_h).split(size)
    if layer.mode == "GRU":
        candidate = (from_x[2 * size :] + total[0].sigmoid() * from_h[2 * size :]).tanh()
        return torch.lerp(candidate, h, total[1].sigmoid()), c
    if layer.mode != "LSTM":
        return total[0].tanh() if layer.mode == "RNN_TANH" else total[0].relu(), c
    c = total[1].sigmoid() * c + total[0].sigmoid() * total[2].tanh()
    if layer.cell_clamp:
        c = c.clamp(*layer.cell_clamp)
    h = total[3].sigmoid() * c.tanh()
    return weight("weight_hr") @ h if layer.proj_size else h, c


def _reference_sequence(layer, rows, h_0, c_0, resets):
    starts = sorted({0, len(rows), *(t for t in range(len(rows)) if resets[t])})
    segments = [range(*bounds) for bounds in pairwise(starts)]
    directions = 1 + layer.bidirectional
    h_n, c_n = [], []
    for index in range(layer.num_layers):
        outputs = [[] for _ in rows]
        for reverse in range(directions):
            suffix = f"_l{index}" + "_reverse" * reverse
            h, c = h_0[index * directions + reverse], c_0[index * directions + reverse]
            for order, segment in enumerate(segments[::-1] if reverse else segments):
                if order > 0 or (not reverse and resets[0]):
                    h, c = torch.zeros_like(h), torch.zeros_like(c)
                for t in reversed(segment) if reverse else segment:
                    h, c = _reference_step(layer, suffix, rows[t], h, c)
                    outputs[t].append(h)
            h_n.append(h)
            c_n.append(c)
        rows = [torch.cat(output) for output in outputs]
    return rows, torch.stack(h_n), torch.stack(c_n)


class Reference(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = copy.deepcopy(layer).double()

    def forward(self, input, hx=None, lengths=None, resets=None):
        layer = self.layer
        if layer.batch_first:
            input, resets = map_tensors(lambda tensor: tensor.transpose(0, 1), (input, resets))
        steps, batch_size, _ = input.shape
        if hx is None:
            hx = map_tensors(torch.zeros_like, random_state(layer, batch_size))
        h_0, c_0 = hx if layer.mode == "LSTM" else (hx, hx)
        padding = input.new_zeros((1 + layer.bidirectional) * h_0.shape[2])
        columns = []
        for b in range(batch_size):
            length = steps if lengths is None else int(lengths[b])
            flags = [False] * steps if resets is None else resets[:, b].tolist()
            rows, h, c = _reference_sequence(
                layer, list(input[:length, b]), h_0[:, b], c_0[:, b], flags
            )
            columns.append((torch.stack(rows + [padding] * (steps - length)), h, c))
        output, h_n, c_n = (torch.stack(parts, 1) for parts in zip(*columns, strict=True))
        output = output.transpose(0, 1) if layer.batch_first else output
        return output, (h_n, c_n) if layer.mode == "LSTM" else h_n


def assert_matches_reference(layer, input, hx=None, **options):
    """Checks inference, training and every gradient."""
    wide = map_tensors(torch.Tensor.double, (input, hx))
    expected = run_with_gradients(Reference(layer), *wide, **options)
    assert_matches(run_with_gradients(layer, input, hx, **options), expected, input.dtype)
    with torch.no_grad():
        results = tensors_of(layer(input, hx, **options))
    assert_matches(results, expected[: len(results)], input.dtype)
