"""A bad argument raises an error that names it and both values, and the next call works."""

import pytest
import recurra.torch as rt
import torch
from rnn_reference import assert_same_bits
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

X, H = torch.zeros(5, 6, 4), torch.zeros(2, 6, 7)
UNSORTED = pack_padded_sequence(X, [1, 5, 2, 2, 3, 4], enforce_sorted=False)


def packed(*batch_sizes):
    return PackedSequence(torch.zeros(6, 4), torch.tensor(batch_sizes))


def with_lengths(last):
    return {"lengths": [1, 1, 1, 1, 1, last]}


# The arguments that replace good ones, and what the message must hold.
LAYER_CASES = {
    "h with 3 layers": ({"hx": (torch.zeros(3, 6, 7), H)}, ["h_0", "[3, 6, 7]", "[2, 6, 7]"]),
    "c of wrong width": ({"hx": (H, torch.zeros(2, 6, 9))}, ["c_0", "[2, 6, 9]", "[2, 6, 7]"]),
    "state without batch": ({"hx": (H[:, 0], H)}, ["h_0", "[2, 7]"]),
    "state of wrong type": ({"hx": (H, H.double())}, ["c_0", "float64", "float32"]),
    "state on wrong device": ({"hx": (H.to("meta"), H)}, ["h_0", "meta", "cpu"]),
    "state not a pair": ({"hx": H}, ["hx", "Tensor", "pair"]),
    "state not a tensor": ({"hx": (H, 0.0)}, ["c_0", "float", "Tensor"]),
    "batched state, unbatched input": ({"input": X[:, 0], "hx": (H, H)}, ["h_0", "[2, 6, 7]"]),
    "state too wide for packed": (
        {"input": UNSORTED, "hx": (torch.zeros(2, 9, 7), H)},
        ["h_0", "[2, 9, 7]", "[2, 6, 7]"],
    ),
    "input of wrong width": ({"input": torch.zeros(5, 6, 3)}, ["input", "[5, 6, 3]", "4"]),
    "input of one axis": ({"input": X[0, 0]}, ["input", "[4]"]),
    "input of four axes": ({"input": X[None]}, ["input", "[1, 5, 6, 4]"]),
    "input of six axes": ({"input": X[None, None, None]}, ["input", "6"]),
    "float64 input": ({"input": X.double()}, ["input", "float64", "float32"]),
    "integer input": ({"input": X.long()}, ["input", "int64", "float32"]),
    "byte input": ({"input": X.byte()}, ["input", "uint8", "float32"]),
    "complex input": ({"input": X.cfloat()}, ["input", "complex64", "float32"]),
    "input on wrong device": ({"input": X.to("meta")}, ["input", "meta", "cpu"]),
    "sparse input": ({"input": X.to_sparse()}, ["input", "dense"]),
    "oneDNN input": ({"input": X.to_mkldnn()}, ["input", "dense"]),
    "array as input": ({"input": X.numpy()}, ["input", "ndarray", "Tensor"]),
    "length -1": (with_lengths(-1), ["lengths", "-1", "5"]),
    "length T+1": (with_lengths(6), ["lengths", "6", "5"]),
    "fractional length": (with_lengths(1.5), ["lengths", "float32", "int64"]),
    "length that is text": (with_lengths("1"), ["lengths", "integers"]),
    "too few lengths": ({"lengths": [1, 1]}, ["lengths", "[2]", "[6]"]),
    "lengths on wrong device": ({"lengths": torch.ones(6).long().to("meta")}, ["lengths", "meta"]),
    "lengths with packed input": ({"input": UNSORTED, **with_lengths(1)}, ["lengths", "packed"]),
    "transposed resets": ({"resets": torch.zeros(6, 5).bool()}, ["resets", "[6, 5]", "[5, 6]"]),
    "float resets": ({"resets": torch.zeros(5, 6)}, ["resets", "float32", "bool"]),
    "rising batch sizes": ({"input": packed(2, 4)}, ["batch_sizes", "4"]),
    "batch sizes past the data": ({"input": packed(5, 4)}, ["batch_sizes", "6"]),
}


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("case", LAYER_CASES)
def test_layer_refuses(case, training):
    arguments, words = LAYER_CASES[case]
    layer = rt.LSTM(4, 7, 2).requires_grad_(training)
    expected = layer(X)
    with pytest.raises(rt.ArgumentError) as caught:
        layer(**{"input": X, **arguments})
    assert [word for word in words if word not in str(caught.value)] == []
    assert_same_bits(layer(X), expected)


@pytest.mark.parametrize(
    ("arguments", "pattern"),
    [
        ((X,), r"input is \[5, 6, 4\]"),
        ((torch.zeros(6, 3),), r"input.*6, 3\].*4"),
        ((X[0], H[0, :2]), r"h_0.*2, 7\].*6, 7\]"),
        ((X[0], H), r"h_0.*2, 6, 7\]"),
        ((X[0], H[None]), r"h_0"),
        ((X[0, 0], H[0]), r"h_0 is \[6, 7\]"),
        ((X[0], (H[0], H[0])), r"h_0 is a tuple"),
    ],
)
def test_cell_refuses(arguments, pattern):
    with pytest.raises(rt.ArgumentError, match=pattern):
        rt.GRUCell(4, 7)(*arguments)


@pytest.mark.parametrize(
    "weight", [torch.zeros(21, 6), torch.zeros(21, 7).double(), torch.zeros(21, 7).to("meta"), None]
)
def test_bad_weights_are_refused(weight):
    layer = rt.GRU(4, 7, 2)
    layer.weight_hh_l1 = None if weight is None else torch.nn.Parameter(weight)
    with pytest.raises(rt.ArgumentError, match="weight_hh"):
        layer(X)


def test_a_tensor_whose_memory_was_freed_is_refused():
    input = X.clone()
    input.untyped_storage().resize_(0)
    with pytest.raises(rt.ArgumentError, match="input"):
        rt.GRU(4, 7)(input)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("layout", [torch.strided, torch.jagged])
def test_nested_tensors_are_refused(layout):
    with pytest.raises(rt.ArgumentError, match="input"):
        rt.GRU(4, 7)(torch.nested.nested_tensor([X[0], X[0, :2]], layout=layout))


@pytest.mark.parametrize(
    ("build", "pattern"),
    [
        (lambda: rt.GRU(4, 7, skip_input=True), "input_size is 4.*skip_input.*7"),
        (lambda: rt.LSTM(4, 7, cell_clamp=0), "cell_clamp"),
        (lambda: rt.LSTMCell(4, 7, cell_clamp=(1, -1)), "cell_clamp"),
        (lambda: rt.LSTM(4, 7, cell_clamp=float("nan")), "cell_clamp"),
        (lambda: rt.RNNCell(4, 7, nonlinearity="gelu")(X[0]), "nonlinearity"),
        (lambda: rt.accelerate([]), "model"),
    ],
)
def test_bad_options_are_refused(build, pattern):
    with pytest.raises(rt.ArgumentError, match=pattern):
        build()


@pytest.mark.parametrize("arguments", [(X[None],), (X[..., :3],), (X.double(),), (X, (H[:1], H))])
def test_handlers_written_for_torch_catch_our_errors(arguments):
    with pytest.raises((ValueError, RuntimeError)) as theirs:
        torch.nn.LSTM(4, 7, 2)(*arguments)
    with pytest.raises(theirs.type):
        rt.LSTM(4, 7, 2)(*arguments)
