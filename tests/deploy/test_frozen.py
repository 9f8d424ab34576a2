"""Frozen models and streams, against PyTorch."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import recurra
from hypothesis import given, settings
from hypothesis import strategies as st

torch = pytest.importorskip("torch")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")

LAYERS = {
    "lstm": lambda **options: nn.LSTM(5, 19, **options),
    "projected": lambda **options: nn.LSTM(5, 19, proj_size=7, **options),
    "gru": lambda **options: nn.GRU(5, 19, bias=False, **options),
    "tanh": lambda **options: nn.RNN(5, 19, **options),
    "relu": lambda **options: nn.RNN(5, 19, nonlinearity="relu", **options),
}


def each(function, state):
    return tuple(map(function, state)) if isinstance(state, tuple) else function(state)


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("kind", LAYERS)
def test_matches_torch(kind, batch_first, draw, close):
    layer = LAYERS[kind](num_layers=2, bidirectional=True, batch_first=batch_first)
    model = recurra.freeze(layer)
    for x in (draw(6, 3, 5), draw(6, 5)):
        y, state = model(x)
        close((y, state), layer(torch.tensor(x)))
        close(model(x, state), layer(torch.tensor(x), each(torch.tensor, state)))


def test_lengths_resets_and_options_match_our_torch_layer(draw, close):
    layer = recurra.torch.LSTM(5, 5, 2, bidirectional=True, skip_input=True, cell_clamp=0.2)
    x, lengths, resets = draw(6, 3, 5), [4, 0, 6], draw(6, 3) > 0.3
    expected = layer(torch.tensor(x), lengths=lengths, resets=torch.tensor(resets))
    close(recurra.freeze(layer)(x, None, lengths, resets=resets), expected)


@pytest.mark.parametrize("cell", [nn.LSTMCell, nn.GRUCell, nn.RNNCell, recurra.torch.LSTMCell])
def test_a_cell_streams(cell, draw, close):
    cell, state = cell(5, 19), None
    stream = recurra.freeze(cell).stream(3)
    for x in draw(4, 3, 5):
        state = cell(torch.tensor(x), state)
        close(stream.step(x), state[0] if isinstance(state, tuple) else state)


@pytest.mark.parametrize(
    ("weights", "arrays", "tolerance"),
    [("float64", "float64", 1e-12), ("float16", "float16", 1e-3), ("bfloat16", "float32", 1e-5)],
)
def test_types(weights, arrays, tolerance, draw, close):
    layer = nn.LSTM(5, 19, 2).to(getattr(torch, weights))
    x = draw(6, 3, 5).astype(arrays)
    y, _ = recurra.freeze(layer)(x)
    assert y.dtype == arrays
    close(y, layer.double()(torch.tensor(x).double())[0], tolerance)


def test_weights_are_copied_and_pruning_is_current(draw, close):
    from torch.nn.utils import prune

    layer, x = prune.l1_unstructured(nn.GRU(5, 19), "weight_hh_l0", 0.5), draw(6, 3, 5)
    layer.weight_hh_l0_orig.data *= 2
    model = recurra.freeze(layer)
    expected = layer(torch.tensor(x))
    layer.weight_ih_l0.data.zero_()
    close(model(x), expected)


def test_any_array_is_read_as_its_dense_copy(draw):
    model, x = recurra.freeze(nn.GRU(5, 19)), draw(6, 3, 5)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    flipped = x[::-1, :, ::-1].copy()[::-1, :, ::-1]
    for same in (np.asfortranarray(x), x.astype(">f4"), unaligned, flipped, torch.tensor(x)):
        np.testing.assert_array_equal(model(same)[0], model(x)[0])
        np.testing.assert_array_equal(model.stream(3).step(same), model(x)[0])
    small = np.array([1, 6, 0], np.uint8)
    np.testing.assert_array_equal(model(x, lengths=small)[0], model(x, lengths=[1, 6, 0])[0])


def test_no_steps_or_no_sequences(draw):
    model, h = recurra.freeze(nn.GRU(5, 19)), draw(1, 3, 19)
    y, h_n = model(draw(0, 3, 5), h)
    assert y.shape == (0, 3, 19) and np.array_equal(h_n, h)
    assert model(draw(4, 0, 5))[0].shape == model.stream(0).step(draw(4, 0, 5)).shape == (4, 0, 19)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    kind=st.sampled_from(list(LAYERS)),
    batch_first=st.booleans(),
    batch=st.integers(1, 9),
    sizes=st.lists(st.sampled_from([0, 1, 1, 2, 7, 300]), min_size=1, max_size=5),
)
def test_chunks_give_the_whole_sequence(kind, batch_first, batch, sizes):
    model = recurra.freeze(LAYERS[kind](num_layers=3, batch_first=batch_first))
    axis = int(batch_first)
    x = np.random.default_rng(0).random((sum(sizes), batch, 5), np.float32).swapaxes(0, axis)
    stream = model.stream(batch)
    pieces = [
        np.expand_dims(stream.step(c.squeeze(axis)), axis) if c.shape[axis] == 1 else stream.step(c)
        for c in np.split(x, np.cumsum(sizes[:-1], dtype=int), axis)
    ]
    np.testing.assert_equal((np.concatenate(pieces, axis), stream.state), model(x))


def test_rows_are_independent_calls(draw):
    model, x = recurra.freeze(nn.LSTM(5, 19, 2)), draw(4, 1, 5)
    alone, stream = model(x)[0][:, 0], model.stream(3)
    stream.step(x[:2].repeat(3, 1), lengths=[2, 1, 2])
    stream.reset(2)
    y = stream.step(
        np.concatenate([x[2], np.full_like(x[0], np.nan), x[0]]), hold=[False, True, False]
    )
    np.testing.assert_array_equal(y, [alone[2], np.zeros(19), alone[0]])
    stream.set_state(stream.get_state(0), 2)
    np.testing.assert_array_equal(stream.step(x[[3, 1, 3], 0]), alone[[3, 1, 3]])
    assert stream.get_state([0, 1])[1].shape == (2, 2, 19)


def test_threads_share_a_model(draw):
    model = recurra.freeze(nn.LSTM(64, 128, 2))
    inputs = [draw(40, 2, 64) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        streamed = list(pool.map(lambda x: model.stream(2).step(x), inputs))
        whole = list(pool.map(lambda x: model(x)[0], inputs))
    np.testing.assert_array_equal(streamed, [model(x)[0] for x in inputs])
    np.testing.assert_array_equal(whole, streamed)


def test_a_long_call_frees_the_gil_and_guards_its_stream():
    stream = recurra.freeze(nn.LSTM(1, 256)).stream(threads=1)
    worker = threading.Thread(target=stream.step, args=[np.zeros((10_000, 1, 1), np.float32)])
    worker.start()
    with pytest.raises(RuntimeError, match="another thread is stepping"):
        while worker.is_alive():
            stream.get_state()
    worker.join()


def test_refusals_name_the_cause_and_keep_the_state(draw):
    model = recurra.freeze(nn.LSTM(5, 19))
    stream = model.stream(3)
    stream.step(draw(3, 5))
    before = stream.state
    for message, call in [
        (r"input is \[3, 4\]; expected \[3, 5\]", lambda: stream.step(draw(3, 4))),
        (r"input is \[5\]; expected \[3, 5\]", lambda: stream.step(draw(5))),
        ("input is float64; expected float32", lambda: stream.step(np.zeros((3, 5)))),
        ("input is complex64", lambda: stream.step(np.zeros((3, 5), np.complex64))),
        ("input is missing", lambda: stream.step(None)),
        (r"lengths\[1\] is 3", lambda: stream.step(draw(2, 3, 5), [1, 3, 1])),
        ("hold is int64; expected bool", lambda: stream.step(draw(3, 5), hold=[0, 1, 0])),
        (r"c is \[1, 2\]", lambda: stream.set_state((draw(1, 19), draw(1, 2)), 0)),
        ("expected 3 axes", lambda: model(draw(5))),
        ("input has 5 axes", lambda: model(draw(1, 1, 1, 1, 5))),
        (r"c_0 is \[2, 3, 19\]", lambda: model(draw(2, 3, 5), (draw(1, 3, 19), draw(2, 3, 19)))),
        ("expected an LSTM's pair", lambda: model(draw(2, 3, 5), draw(1, 3, 19))),
        ("cannot stream", lambda: recurra.freeze(nn.GRU(5, 3, bidirectional=True)).stream()),
        ("holds such modules at 1", lambda: recurra.freeze(nn.Sequential(nn.ReLU(), nn.GRU(1, 1)))),
        ("cannot freeze a str", lambda: recurra.freeze("model.pt")),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(IndexError):
        stream.reset([0, 3])
    with pytest.raises(MemoryError):
        model.stream(2**45)
    np.testing.assert_equal(stream.state, before)


def test_numpy_is_enough():
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "jax", "onnx", "tvm", "keras", "rich", "wrapt"]))
import numpy as np, recurra
model = recurra.freeze({"weight_ih_l0": np.ones((3, 2)), "weight_hh_l0": np.ones((3, 1))})
print(model.stream().step([[0.5, 0.5]])[0, 0])
"""
    output = subprocess.check_output([sys.executable, "-c", script])
    assert float(output) == pytest.approx(np.tanh(1) / (1 + np.e))
