"""Code that works with torch.nn's modules, and so must work with ours."""

import numpy as np
import pytest
import recurra.torch as rt
import torch
from rnn_reference import (
    CELLS,
    assert_matches,
    assert_same_bits,
    layer_and_peer,
    random_state,
    tensors_of,
    with_gradients,
)
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

INPUT = torch.linspace(-2, 2, 60).view(5, 3, 4)


def assert_like_torch(run, kind="lstm", **options):
    assert_matches(*map(run, layer_and_peer(kind, 4, 4, 2, **options)))


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_a_residual_added_in_place_to_batch_first_input(kind):
    def run(layer):
        source = INPUT.clone().requires_grad_()
        signal = source * 2
        signal += layer(signal)[0]
        return with_gradients(signal, [source, *layer.parameters()])

    assert_like_torch(run, kind, batch_first=True)


def test_training_on_batch_first_features_made_in_inference_mode():
    with torch.inference_mode():
        features = INPUT * 2
    assert_like_torch(
        lambda layer: with_gradients(layer(features), list(layer.parameters())), batch_first=True
    )


def test_enable_grad_inside_inference_mode():
    with torch.inference_mode(), torch.enable_grad():
        assert_like_torch(lambda layer: layer(INPUT * 2), "gru")


def test_stacked_states_beside_a_packed_batch():
    packed = pack_padded_sequence(INPUT, [2, 5, 3], enforce_sorted=False)
    states = torch.randn(2, 2, 3, 4)
    assert_like_torch(lambda layer: layer(packed, states))


def test_gradient_penalty_under_saved_tensor_hooks():
    def run(layer):
        input, saved = INPUT.clone().requires_grad_(), []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
            (slope,) = torch.autograd.grad(layer(input)[0].sum(), input, create_graph=True)
            results = with_gradients(slope.square(), list(layer.parameters()))
            saved.clear()
            input.exp()
        assert len(saved) == 1
        return results

    assert_like_torch(run)


@pytest.mark.parametrize("name", [*CELLS, "LSTM"])
def test_a_loop_under_autocast_saves_the_weights_once(name):
    module, saved = getattr(rt, name)(64, 64), []
    hooks = torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t)
    with torch.autocast("cpu"), hooks:
        for input in torch.randn(20, 1, 64):
            module(input)
    saved_bytes = sum({tensor.data_ptr(): tensor.nbytes for tensor in saved}.values())
    assert saved_bytes < 2 * sum(weight.nbytes for weight in module.parameters())


@pytest.mark.parametrize("weight_type", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("state_type", [None, torch.float32, torch.bfloat16])
def test_result_types_under_autocast(weight_type, state_type):
    layer, cell = rt.LSTM(4, 4, dtype=weight_type), rt.LSTMCell(4, 4, dtype=weight_type)
    with torch.autocast("cpu"):
        output, finals = layer(INPUT, state_type and random_state(layer, 3, dtype=state_type))
        stepped = cell(output[0], state_type and random_state(cell, 3, dtype=state_type))
    assert output.dtype == torch.bfloat16
    assert {state.dtype for state in tensors_of((finals, stepped))} == {state_type or output.dtype}


@pytest.mark.parametrize("name", CELLS)
def test_skip_init_builds_a_cell(name):
    peer, cell = getattr(nn, name)(4, 6), nn.utils.skip_init(getattr(rt, name), 4, 6)
    cell.load_state_dict(peer.state_dict())
    assert_matches(cell(INPUT[0]), peer(INPUT[0]))


@pytest.mark.parametrize("library", [nn, rt])
def test_a_cell_with_numpy_sizes_compiles(library):
    cell = rt.accelerate(library.GRUCell(np.prod([2, 2]), np.int64(6)))
    compiled = torch.compile(cell, fullgraph=True, backend="eager")
    assert_same_bits(compiled(INPUT[0]), cell(INPUT[0]))
