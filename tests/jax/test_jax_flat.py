"""The interface of jax.experimental.rnn, against that module."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import recurra.jax as rj
from jax.experimental import rnn as theirs

from tests.jax import reference
from tests.jax.problems import HIDDEN, INPUT, energy, normal
from tests.jax.reference import assert_close

KEY = jax.random.key(7)
SIZES = (INPUT, HIDDEN, 2, True)
LENGTHS = np.array([6, 1, 4, 3], np.int32)


def lstm(x=None, weights=None, dropout=0.0, **changes):
    x = normal(4, 6, INPUT) if x is None else x
    weights = rj.init_lstm_weight(KEY, *SIZES) if weights is None else weights
    arguments = {"h_0": normal(4, 4, HIDDEN), "c_0": normal(4, 4, HIDDEN), "seq_lengths": LENGTHS}
    sizes = {"input_size": INPUT, "hidden_size": HIDDEN, "num_layers": 2, "bidirectional": True}
    return rj.lstm(x, weights=weights, dropout=dropout, **(arguments | sizes | changes))


@pytest.mark.parametrize(
    "name",
    [
        "lstm",
        "init_lstm_weight",
        "unpack_lstm_weights",
        "get_num_params_in_lstm",
        "swap_lstm_gates",
    ],
)
def test_signatures_are_kept(name):
    def positional(module):
        parameters = inspect.signature(getattr(module, name)).parameters.values()
        return [(p.name, p.default) for p in parameters if p.kind != p.KEYWORD_ONLY]

    assert positional(rj) == positional(theirs)


@pytest.mark.parametrize("sizes", [(3, 5, 1, False), (4, 3, 3, True)])
def test_weights_are_drawn_and_laid_out_alike(sizes):
    weights = np.asarray(rj.init_lstm_weight(KEY, *sizes))
    assert rj.get_num_params_in_lstm(*sizes) == theirs.get_num_params_in_lstm(*sizes)
    np.testing.assert_array_equal(weights, theirs.init_lstm_weight(KEY, *sizes), strict=True)
    unpacked = theirs.unpack_lstm_weights(weights, *sizes)
    assert_close(rj.unpack_lstm_weights(weights, *sizes), unpacked, 0)
    ours, other = (jax.jit(m.swap_lstm_gates, static_argnums=range(1, 5)) for m in (rj, theirs))
    swapped = ours(weights, *sizes)
    assert_close(swapped, other(weights, *sizes), 0)
    assert_close(ours(swapped, *sizes), weights, 0)


@pytest.mark.parametrize(("layers", "bidirectional"), [(1, False), (2, True)])
def test_values_and_gradients_match_lstm_ref(layers, bidirectional):
    sizes = (INPUT, HIDDEN, layers)
    states = normal(2, layers * (1 + bidirectional), 4, HIDDEN)
    point = (normal(4, 6, INPUT), *states, rj.init_lstm_weight(KEY, *sizes, bidirectional))

    def oracle(x, h_0, c_0, weights, *rest):
        unpacked = theirs.unpack_lstm_weights(weights, *sizes, bidirectional)
        return theirs.lstm_ref(x, h_0, c_0, *unpacked, *rest)

    def run(function):
        def loss(point):
            results = function(*point, LENGTHS, *sizes, 0.0, bidirectional)
            return energy(results), results

        return jax.jit(jax.grad(loss, has_aux=True))(point)

    assert_close(run(rj.lstm), run(oracle))


@pytest.mark.parametrize("cell", ["gru", "tanh", "relu"])
def test_other_cells_take_flat_weights(cell):
    def ours(weights, x, h_0):
        if cell == "gru":
            return rj.gru(x, h_0, weights, LENGTHS, INPUT, HIDDEN, 2, 0.0, False)
        return rj.rnn(x, h_0, weights, LENGTHS, INPUT, HIDDEN, 2, 0.0, False, nonlinearity=cell)

    def expected(weights, x, h_0):
        names = [
            f"{k}_{side}_l{n}" for k in ("weight", "bias") for n in "01" for side in ("ih", "hh")
        ]
        widths = [(INPUT,), (HIDDEN,), (HIDDEN,), (HIDDEN,), (), (), (), ()]
        shapes = [(reference.GATES[cell] * HIDDEN, *width) for width in widths]
        pieces = np.split(weights, np.cumsum([np.prod(shape) for shape in shapes[:-1]]))
        params = dict(zip(names, map(np.reshape, pieces, shapes), strict=True))
        return reference.rnn(cell, params, x, h_0, lengths=LENGTHS)

    weights = 0.4 * normal(rj.get_num_params(cell, INPUT, HIDDEN, 2, False))
    point = (weights, normal(4, 6, INPUT), normal(2, 4, HIDDEN))
    reference.assert_matches(ours, expected, point, 1e-5)


def test_flat_weights_and_their_gradient_are_not_copied():
    gradient = jax.jit(jax.grad(lambda weights: lstm(weights=weights)[0].sum()))
    text = gradient.lower(rj.init_lstm_weight(KEY, *SIZES)).as_text()
    assert not any(f"stablehlo.{op}" in text for op in ("slice", "concatenate", "pad", "transpose"))


@pytest.mark.parametrize(
    ("precision", "default", "tf32"),
    [
        (None, None, True),
        ("high", None, True),
        (None, "tensorfloat32", True),
        (jax.lax.Precision.HIGHEST, None, False),
        (("float32", "high"), "high", False),
        (None, "highest", False),
        (None, "F32_F32_F32", False),
    ],
)
def test_precision_decides_on_tf32(precision, default, tf32):
    with jax.default_matmul_precision(default):
        text = jax.jit(lambda: lstm(precision=precision)).lower().as_text()
    assert f"allow_tf32 = {int(tf32)}" in text


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"x": normal(4, 6, 9)}, ValueError, r"x is \[4, 6, 9\]; expected \[4, 6, 3\]"),
        ({"x": normal(6, INPUT)}, ValueError, r"x is \[6, 3\]; expected 3 axes"),
        ({"x": normal(1, 1, 4, 6, INPUT)}, ValueError, "x is of rank 5"),
        ({"x": np.ones((4, 6, INPUT), np.float16)}, TypeError, "x is float16; expected float32"),
        ({"x": np.ones((4, 6, INPUT), np.uint8)}, TypeError, "x is uint8"),
        ({"c_0": normal(3, 4, HIDDEN)}, ValueError, r"c_0 is \[3, 4, 5\]; expected \[4, 4, 5\]"),
        ({"weights": normal(10)}, ValueError, r"weights is \[10\]; expected \[1080\]"),
        ({"seq_lengths": [1, 2]}, ValueError, r"seq_lengths is \[2\]; expected \[4\]"),
        ({"seq_lengths": np.ones(4)}, TypeError, "seq_lengths is float32"),
        ({"hidden_size": 0}, ValueError, "hidden_size is 0"),
        ({"dropout": 0.5}, ValueError, "needs a key"),
        ({"dropout": 1.5}, ValueError, "dropout is 1.5"),
        ({"precision": "bfloat16"}, NotImplementedError, "precision is bfloat16"),
        ({"precision": "exact"}, ValueError, "exact"),
    ],
)
def test_mistakes_raise_while_tracing(changes, error, message):
    with pytest.raises(error, match=message):
        jax.eval_shape(lambda: lstm(**changes))


@pytest.mark.parametrize("length", [-1, 7])
def test_a_bad_traced_length_is_an_error_and_the_next_call_works(length):
    run = jax.jit(lambda lengths: lstm(seq_lengths=lengths))
    with pytest.raises(Exception, match=rf"lengths\[2\] is {length}; expected 0 to 6"):
        jax.block_until_ready(run(np.array([1, 2, length, 3])))
    assert_close(run(LENGTHS), lstm())


@pytest.mark.parametrize("kind", [list, np.uint8, np.int64, jnp.int16])
def test_lengths_may_be_any_integers(kind):
    assert_close(lstm(seq_lengths=kind(LENGTHS)), lstm(), 0)
