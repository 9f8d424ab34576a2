"""Each layout against its own system's output: a round trip passes even with a wrong table."""

from dataclasses import replace

import numpy as np
import pytest
import recurra
from recurra import weights as rw

CELLS = ["lstm", "gru", "tanh", "relu"]


@pytest.fixture
def random_weights(draw):
    def make(cell, **options):
        sizes = {name: options[name] for name in options.keys() & {"num_layers", "projection_size"}}
        both = options.get("direction") == "bidirectional"
        plain = rw.Architecture(
            cell, 5, 7, direction="bidirectional" if both else "forward", **sizes
        )
        entries = rw.from_flat(draw(rw.flat_size(plain)), plain).entries
        return rw.Weights(replace(plain, **options), entries, batch_first=True)

    return make


@pytest.mark.parametrize("cell", CELLS)
def test_to_torch_and_back(cell, random_weights, draw, close):
    torch = pytest.importorskip("torch")
    weights, x = random_weights(cell, num_layers=2, direction="bidirectional"), draw(3, 6, 5)
    kind, options = (cell.upper(), {}) if cell in CELLS[:2] else ("RNN", {"nonlinearity": cell})
    layer = getattr(torch.nn, kind)(5, 7, 2, bidirectional=True, batch_first=True, **options)
    layer.load_state_dict({name: torch.tensor(a) for name, a in rw.to_torch(weights).items()})
    close(recurra.freeze(weights)(x), layer(torch.tensor(x)))
    read = rw.from_torch(layer.state_dict(prefix="encoder."), prefix="encoder.", **options)
    np.testing.assert_array_equal(rw.to_flat(read), rw.to_flat(weights))


def test_jax_flat_buffer(random_weights, draw, close):
    jax = pytest.importorskip("jax")
    from jax.experimental import rnn

    weights, x = random_weights("lstm", num_layers=2, direction="bidirectional"), draw(3, 6, 5)
    flat, sizes = rw.to_flat(weights, "jax"), (5, 7, 2)
    h, c, lengths = draw(4, 3, 7), draw(4, 3, 7), np.array([6, 2, 4], np.int32)
    unpacked = rnn.unpack_lstm_weights(flat, *sizes, True)
    y, h_n, c_n = rnn.lstm_ref(x, h, c, *unpacked, lengths, *sizes, 0.0, True)
    model = recurra.freeze(rw.from_flat(flat, weights.architecture, "jax"))
    close(model(x, (h, c), lengths), (y, (h_n, c_n)))

    # With one direction, MIOpen's buffer is JAX's with the gates swapped.
    one_way = replace(weights.architecture, direction="forward")
    flat = jax.numpy.asarray(draw(rw.flat_size(one_way)))
    to_miopen = jax.jit(lambda flat: rw.to_flat(rw.from_flat(flat, one_way, "jax"), "miopen"))
    np.testing.assert_array_equal(to_miopen(flat), rnn.swap_lstm_gates(flat, *sizes, False))


def test_miopen_with_two_directions():
    architecture = rw.Architecture("lstm", 1, 1, 2, "bidirectional")
    first, reverse, second, _ = rw.from_flat(np.arange(72), architecture, "miopen").entries
    assert first.weight_ih.ravel().tolist() == [0, 1, 3, 2]
    assert reverse.weight_ih.ravel().tolist() == [4, 5, 7, 6]
    assert first.weight_hh.ravel().tolist() == [8, 9, 11, 10]
    assert second.weight_ih.tolist() == [[16, 17], [18, 19], [22, 23], [20, 21]]
    assert reverse.bias_ih.tolist() == [44, 45, 47, 46]
    assert first.bias_hh.tolist() == [48, 49, 51, 50]


KERAS_LAYERS = [
    lambda k, **o: k.LSTM(7, **o),
    lambda k, **o: k.LSTM(7, activation="relu", recurrent_activation="hard_sigmoid", **o),
    lambda k, **o: k.GRU(7, **o),
    lambda k, **o: k.GRU(7, reset_after=False, go_backwards=True, **o),
    lambda k, **o: k.GRU(7, use_bias=False, activation="sigmoid", **o),
    lambda k, **o: k.SimpleRNN(7, activation="relu", **o),
    lambda k, **o: k.Bidirectional(k.GRU(7, **o)),
    lambda k, **o: k.RNN([k.LSTMCell(7), k.LSTMCell(7)], **o),
]


@pytest.mark.parametrize("make", KERAS_LAYERS)
def test_keras(make, draw, close):
    keras = pytest.importorskip("keras")
    layer, x = make(keras.layers, return_sequences=True), draw(3, 6, 5)
    layer.build(x.shape)
    layer.set_weights([draw(*array.shape) for array in layer.get_weights()])
    close(recurra.freeze(layer)(x)[0], layer(x))

    weights = rw.from_keras(layer)
    if weights.has_bias():  # Two biases, which Keras may have to add.
        entries = [e._replace(bias_hh=draw(*e.bias_ih.shape)) for e in weights.entries]
        weights = replace(weights, entries=entries)
    layer.set_weights([array for arrays in rw.to_keras(weights) for array in arrays])
    close(recurra.freeze(weights)(x)[0], layer(x))


def test_keras_refusals():
    layers = pytest.importorskip("keras").layers
    with pytest.raises(ValueError, match="is not built"):
        recurra.freeze(layers.LSTM(7))
    for message, layer in [
        ("activation elu", layers.LSTM(7, activation="elu")),
        ("merge_mode is 'sum'", layers.Bidirectional(layers.GRU(7), merge_mode="sum")),
        ("differ in hidden_size", layers.RNN([layers.GRUCell(7), layers.GRUCell(3)])),
        ("Dense is not supported", layers.Dense(7)),
    ]:
        layer.build((3, 6, 5))
        with pytest.raises(ValueError, match=message):
            recurra.freeze(layer)


FLAX_CELLS = {
    "LSTMCell": "lstm",
    "OptimizedLSTMCell": "lstm",
    "GRUCell": "gru",
    "SimpleCell": "tanh",
}


@pytest.mark.parametrize("name", FLAX_CELLS)
def test_flax_linen(name, random_weights, draw, close):
    linen = pytest.importorskip("flax.linen")
    weights, x = random_weights(FLAX_CELLS[name], direction="bidirectional"), draw(3, 6, 5)
    module = linen.Bidirectional(*(linen.RNN(getattr(linen, name)(7)) for _ in range(2)))
    forward, backward = ({"cell": params} for params in rw.to_flax(weights))
    variables = {"params": {"forward_rnn": forward, "backward_rnn": backward}}
    expected = module.apply(variables, x)
    close(recurra.freeze(weights)(x)[0], expected)
    close(recurra.freeze(rw.from_flax(module, variables))(x)[0], expected)


@pytest.mark.parametrize("name", FLAX_CELLS)
def test_flax_nnx(name, random_weights, draw, close):
    nnx = pytest.importorskip("flax.nnx")
    weights, x = random_weights(FLAX_CELLS[name]), draw(3, 6, 5)
    if name == "GRUCell":
        with pytest.raises(ValueError, match="no place for the n gate of bias_hh"):
            rw.to_flax(weights, "nnx")
        weights.entries[0].bias_hh[14:] = 0
    cell = getattr(nnx, name)(5, 7, rngs=nnx.Rngs(0))
    nnx.update(cell, *rw.to_flax(weights, "nnx.LSTMCell" if name == "LSTMCell" else "nnx"))
    close(recurra.freeze(weights)(x)[0], nnx.RNN(cell)(x))
    cell.activation_fn = nnx.hard_sigmoid
    module = nnx.RNN(cell, reverse=True, keep_order=True)
    close(recurra.freeze(module)(x)[0], module(x))


def test_refusals(random_weights, draw):
    before = random_weights("gru", reset_before=True)
    projected = random_weights("lstm", projection_size=3)
    matrices = {"weight_ih_l0": draw(7, 5), "weight_hh_l0": draw(7, 7)}
    for message, call in [
        ("PyTorch has no place for reset_before", lambda: rw.to_torch(before)),
        ("cudnn has no place for reset_before", lambda: rw.to_flat(before)),
        ("Flax has no place for reset_before", lambda: rw.to_flax(before)),
        ("ONNX has no place for projection_size=3", lambda: rw.to_onnx(projected)),
        ("Keras has no place for projection_size", lambda: rw.to_keras(projected)),
        ("MIOpen has no projection", lambda: rw.to_flat(projected, "miopen")),
        ("direction='reverse'", lambda: rw.to_torch(random_weights("gru", direction="reverse"))),
        (r"flat weights are \[3\]", lambda: rw.from_flat(draw(3), projected.architecture)),
        ("give nonlinearity", lambda: rw.from_torch(matrices)),
        (r"prefixes .* \['rnn.'\]", lambda: rw.from_torch({"rnn.weight_hh_l0": draw(3, 1)})),
        (r"weight_ih \(layer 0\) is \[21, 5\]", lambda: replace(projected, entries=before.entries)),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_parametrized_bias_is_not_dropped_from_a_state_dict():
    nn = pytest.importorskip("torch").nn
    layer = nn.utils.parametrize.register_parametrization(nn.GRU(4, 5), "bias_hh_l0", nn.Tanh())
    with pytest.raises(ValueError, match=r"bias_hh_l0\.original is pruned or normalised"):
        recurra.freeze(layer.state_dict())
