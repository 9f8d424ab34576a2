"""The layers and cells against torch.nn and against the float64 reference."""

import copy
import io
import pickle

import numpy as np
import pytest
import recurra.torch as rt
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from rnn_reference import (
    CELLS,
    KINDS,
    assert_matches,
    assert_matches_reference,
    assert_same_bits,
    layer_and_peer,
    make_layer,
    map_tensors,
    random_state,
    run_with_gradients,
    tensors_of,
    with_gradients,
)
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections is not supported")


@pytest.mark.parametrize("form", ["time_major", "batch_first", "unbatched", "sorted", "unsorted"])
@pytest.mark.parametrize("stateful", [False, True])
@pytest.mark.parametrize("kind", [*KINDS, "projected"])
def test_layer_equals_torch(kind, stateful, form):
    options = {"bidirectional": True, "batch_first": form == "batch_first", "bias": stateful}
    if kind == "projected":
        kind, options = "lstm", {**options, "proj_size": 5}
    layer, peer = layer_and_peer(kind, 7, 19, 2, **options)
    batch = () if form == "unbatched" else (4,)
    input = torch.randn((4, 6, 7) if form == "batch_first" else (6, *batch, 7))
    if form in ("sorted", "unsorted"):
        lengths = [6, 4, 4, 1] if form == "sorted" else [4, 1, 6, 4]
        input = pack_padded_sequence(input, lengths, enforce_sorted=form == "sorted")
    hx = random_state(layer, *batch) if stateful else None
    assert_matches(run_with_gradients(layer, input, hx), run_with_gradients(peer, input, hx))
    assert type(layer(input, hx)[0]) is type(input)


@pytest.mark.parametrize("batch", [(), (1,), (5,)])
@pytest.mark.parametrize("stateful", [False, True])
@pytest.mark.parametrize("name", [*CELLS, "relu"])
def test_cell_equals_torch(name, stateful, batch):
    arguments = (7, 19, stateful, "relu") if name == "relu" else (7, 19, stateful)
    name = "RNNCell" if name == "relu" else name
    cell, peer = getattr(rt, name)(*arguments), getattr(nn, name)(*arguments)
    peer.load_state_dict(cell.state_dict())
    inputs = torch.randn(3, *batch, 7, requires_grad=True)
    initial = random_state(cell, *batch, requires_grad=True) if stateful else None

    def loop(module):
        state = initial
        for input in inputs:
            state = module(input, state)
        return with_gradients(state, (inputs, initial, list(module.parameters())))

    assert_matches(loop(cell), loop(peer))
    with torch.inference_mode():
        assert_matches(cell(inputs[0], initial), peer(inputs[0], initial))


@settings(max_examples=120, deadline=None, derandomize=True)
@given(st.data())
def test_any_layer_equals_the_reference(data):
    def draw(strategy):
        return data.draw(strategy)

    torch.manual_seed(draw(st.integers(0, 2**16)))
    kind, skip_input = draw(st.sampled_from(KINDS)), draw(st.booleans())
    hidden = draw(st.integers(2, 35))
    options = {name: draw(st.booleans()) for name in ("bias", "batch_first", "bidirectional")}
    if kind == "lstm":
        options["proj_size"] = draw(st.just(0) | st.integers(1, hidden - 1))
        options["cell_clamp"] = draw(st.sampled_from([None, 0.3, (-0.1, 0.5)]))
    dtype = draw(st.sampled_from([torch.float32, torch.float64]))
    width = hidden if skip_input else draw(st.integers(1, 20))
    depth = draw(st.integers(1, 3))
    layer = make_layer(kind, width, hidden, depth, skip_input=skip_input, dtype=dtype, **options)

    steps, batch = draw(st.integers(1, 5)), draw(st.integers(1, 7))
    axes = (batch, steps) if layer.batch_first else (steps, batch)
    assert_matches_reference(
        layer,
        torch.randn(*axes, width, dtype=dtype),
        random_state(layer, batch) if draw(st.booleans()) else None,
        lengths=torch.randint(steps + 1, (batch,)) if draw(st.booleans()) else None,
        resets=torch.rand(axes) < 0.3 if draw(st.booleans()) else None,
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("kind", ["tanh", "lstm", "gru"])
def test_sixteen_bit_types(kind, dtype):
    layer = make_layer(kind, 9, 20, 2, bidirectional=True, dtype=dtype)
    input = torch.randn(12, 3, 9, dtype=dtype)
    assert {result.dtype for result in tensors_of(layer(input))} == {dtype}
    assert_matches_reference(layer, input, random_state(layer, 3), lengths=[12, 0, 5])


@pytest.mark.parametrize("name", CELLS)
def test_cell_options_equal_the_layer_of_one_step(name):
    options = {"skip_input": True} | ({"cell_clamp": 0.2} if name == "LSTMCell" else {})
    cell, layer = getattr(rt, name)(6, 6, **options), getattr(rt, name[:-4])(6, 6, **options)
    layer.load_state_dict({f"{key}_l0": value for key, value in cell.state_dict().items()})
    input, hx = torch.randn(3, 6), random_state(cell, 3)
    _, expected = layer(input[None], map_tensors(lambda state: state[None], hx))
    assert_matches(cell(input, hx), map_tensors(lambda state: state[0], expected))
    assert "skip_input=True" in repr(cell)


def test_resets_for_packed_and_unbatched_input():
    layer = rt.GRU(3, 5, bidirectional=True)
    input, resets, lengths = torch.randn(6, 3, 3), torch.rand(6, 3) < 0.4, [4, 6, 2]
    output, h_n = layer(input, lengths=lengths, resets=resets)
    packed_input, packed_resets = (
        pack_padded_sequence(tensor, lengths, enforce_sorted=False) for tensor in (input, resets)
    )
    packed, packed_h_n = layer(packed_input, resets=packed_resets)
    assert_matches((pad_packed_sequence(packed)[0], packed_h_n), (output, h_n))
    assert_matches(layer(input[:, 0], lengths=4, resets=resets[:, 0]), (output[:, 0], h_n[:, 0]))


@pytest.mark.parametrize("convert", [list, np.array, lambda values: torch.IntTensor(values)])
def test_lengths_may_be_any_list_of_integers(convert):
    layer, input = rt.LSTM(3, 5), torch.randn(4, 2, 3)
    expected = layer(input, lengths=torch.tensor([1, 3]))
    assert_same_bits(layer(input, lengths=convert([1, 3])), expected)


@pytest.mark.parametrize("name", ["RNN", "LSTM", "GRU", *CELLS])
def test_initialisation_repr_and_state_dict_are_those_of_torch(name):
    def build(library):
        torch.manual_seed(3)
        return getattr(library, name)(*((4, 6) if name in CELLS else (4, 6, 2)))

    ours, theirs = build(rt), build(nn)
    assert repr(ours) == repr(theirs)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert_same_bits(ours.state_dict(), theirs.state_dict())
    ours.load_state_dict(theirs.state_dict())
    theirs.load_state_dict(ours.state_dict())


def _through_torch_save(module):
    file = io.BytesIO()
    torch.save(module, file)
    file.seek(0)
    return torch.load(file, weights_only=False)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m)), _through_torch_save]
)
@pytest.mark.parametrize("name", ["LSTM", "LSTMCell"])
def test_copies_are_equal_and_independent(name, duplicate):
    module = getattr(rt, name)(4, 4, skip_input=True, cell_clamp=0.1)
    input = torch.randn(3, 4)
    expected = module(input)
    twin = duplicate(module)
    for parameter in module.parameters():
        nn.init.zeros_(parameter)
    assert type(twin) is type(module)
    assert_same_bits(twin(input), expected)


def test_results_are_ordinary_tensors():
    layer, peer = layer_and_peer("lstm", 3, 64)
    input = torch.randn(300, 4, 3)
    for module in (layer, peer):
        output, (h_n, _) = module(input)
        (output.relu_() if module is layer else output.relu()).sum().backward()
        h_n.detach_()
    assert_matches([p.grad for p in layer.parameters()], [p.grad for p in peer.parameters()])

    kept = layer(input)[0].detach()
    expected = kept.clone()
    layer(-input)
    rt.empty_cache()
    assert_same_bits([kept, _through_torch_save(kept), kept.share_memory_()], [expected] * 3)


def test_meta_tensors_give_shapes():
    layer = rt.LSTM(3, 8, 2, bidirectional=True, proj_size=5, device="meta")
    output, (h_n, c_n) = layer(torch.empty(7, 2, 3, device="meta"), lengths=[1, 2])
    assert [output.shape, h_n.shape, c_n.shape] == [(7, 2, 10), (4, 2, 5), (4, 2, 8)]
    output.sum().backward()
    assert layer.weight_hr_l1.grad.shape == (5, 8)
    packed = pack_padded_sequence(torch.empty(7, 2, 3), [7, 3]).to("meta")
    assert layer(packed)[1][0].shape == (4, 2, 5)
