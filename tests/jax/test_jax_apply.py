"""Values and gradients of `apply`, against the float64 reference."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import recurra.jax as rj
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.jax import reference
from tests.jax.problems import INPUT, energy, make_params, make_state, normal
from tests.jax.reference import GATES, TOLERANCES, assert_close, assert_matches


def check(cell, params, x, state, **options):
    ours, expected = (partial(f, cell, **options) for f in (rj.apply, reference.rnn))
    assert_matches(ours, expected, (params, x, state), TOLERANCES[x.dtype.name])


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("cell", GATES)
def test_every_cell_and_type(cell, dtype, float64):
    params, x = make_params(cell, dtype=dtype), normal(3, 5, INPUT, dtype=dtype)
    state = make_state(cell, params, x)
    assert {leaf.dtype for leaf in jax.tree.leaves(state)} == {x.dtype}
    check(cell, params, x, state, lengths=[3, 0, 5], resets=normal(3, 5) > 0.7)


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(list(GATES)), st.integers(0, 5), st.integers(0, 4), st.data())
def test_any_mix_of_options(cell, steps, batch, data):
    def maybe(value):
        return value if data.draw(st.booleans()) else None

    direction = data.draw(st.sampled_from(["forward", "reverse", "both"]))
    params = make_params(
        cell,
        layers=data.draw(st.integers(1, 3)),
        bidirectional=direction == "both",
        hidden=data.draw(st.sampled_from([1, 7, 17])),
        bias=data.draw(st.booleans()),
        projection_size=data.draw(st.sampled_from([0, 2])) if cell == "lstm" else 0,
    )
    x = normal(batch, steps, INPUT)
    lengths = data.draw(st.lists(st.integers(0, steps), min_size=batch, max_size=batch))
    options = {
        "lengths": maybe(np.array(lengths, int)),
        "resets": maybe(normal(batch, steps) > 0.5),
    }
    check(
        cell,
        params,
        x,
        maybe(make_state(cell, params, x)),
        reverse=direction == "reverse",
        **options,
    )


def test_time_major_and_single_sequences():
    params, x, resets = make_params("lstm"), normal(3, 5, INPUT), normal(3, 5) > 0.7
    state, lengths = make_state("lstm", params, x), [2, 5, 4]
    y, (h, c) = reference.rnn("lstm", params, x, state, lengths=lengths, resets=resets)
    apply = partial(rj.apply, "lstm", params)
    flipped = apply(x.swapaxes(0, 1), state, lengths=lengths, resets=resets.T, time_major=True)
    assert_close(flipped, (y.swapaxes(0, 1), (h, c)))
    for time_major in (False, True):
        own = [s[:, 2] for s in state]
        alone = apply(x[2], own, lengths=4, resets=resets[2], time_major=time_major)
        assert_close(alone, (y[2], (h[:, 2], c[:, 2])))


def test_a_float32_state_stays_float32_beside_bfloat16():
    params = make_params("gru", dtype=jnp.bfloat16)
    x, state = normal(3, 5, INPUT, dtype=jnp.bfloat16), normal(4, 3, 5)
    assert rj.apply("gru", params, x, state)[1].dtype == jnp.float32
    check("gru", params, x, state)


@pytest.mark.parametrize("shape", [(0, 4), (3, 0)])
def test_empty_input_keeps_the_state(shape):
    params, x = make_params("lstm"), normal(*shape, INPUT)
    state = make_state("lstm", params, x)
    assert_close(rj.apply("lstm", params, x, state)[1], state, 0)
    gradients = jax.jit(jax.grad(lambda p: energy(rj.apply("lstm", p, x, state))))(params)
    assert_close(gradients, jax.tree.map(np.zeros_like, params), 0)


def test_nan_in_the_padding_or_in_another_sequence_stays_there():
    params, x, lengths = make_params("gru"), normal(3, 5, INPUT), np.array([2, 5, 3])
    padding = np.arange(5)[:, None] >= lengths[:, None, None]

    @jax.jit
    def run(x, filling):
        y, pull = jax.vjp(lambda p, x: rj.apply("gru", p, x, lengths=lengths)[0], params, x)
        return y, pull(jnp.where(padding, filling, y))

    clean = run(x, 0.0)
    assert_close(run(np.where(padding, np.nan, x), np.nan), clean, 0)
    x[1, 2] = np.nan
    y = np.asarray(run(x, 0.0)[0])
    assert np.isnan(y[1]).all()
    assert_close(y[::2], np.asarray(clean[0])[::2], 0)


@pytest.mark.parametrize(("batch", "steps"), [(110, 600), (70_000, 1), (1, 1_000_000)])
def test_large_inputs_equal_their_pieces(batch, steps):
    apply = partial(rj.apply, "lstm", make_params("lstm", 1, False, hidden=8))
    x = normal(batch, steps, INPUT)
    y = np.asarray(apply(x)[0])
    first, state = apply(x[-1:, : steps // 2])
    assert_close(np.concatenate([first, apply(x[-1:, steps // 2 :], state)[0]], 1), y[-1:])


def test_many_threads_call_at_once():
    params, inputs = make_params("lstm", hidden=64), normal(8, 16, 20, INPUT)
    run = jax.jit(jax.grad(lambda p, x: energy(rj.apply("lstm", p, x))))
    expected = [run(params, x) for x in inputs]
    with ThreadPoolExecutor(8) as pool:
        assert_close(list(pool.map(partial(run, params), inputs)), expected, 0)


def test_dropout_follows_the_key_and_keeps_the_mean():
    eye = np.eye(50, dtype=np.float32)
    params = {f"weight_{k}_l{n}": eye * (k == "ih") for k in ("ih", "hh") for n in "01"}

    @jax.jit
    def run(seed):
        def apply(x):
            return rj.apply("relu", params, x, dropout=0.2, key=jax.random.key(seed))[0]

        y, pull = jax.vjp(jax.checkpoint(apply), jnp.ones((8, 40, 50)))
        return y, pull(jnp.ones_like(y))[0]

    y, gradient = map(np.asarray, run(0))
    assert set(np.unique(y)) == {0, 1.25}
    assert abs(y.mean() - 1) < 0.02
    assert (y[0] != y[1]).any()
    assert_close(gradient, y, 0)
    assert_close(run(0)[0], y, 0)
    assert (np.asarray(run(1)[0]) != y).any()


def test_a_pytorch_state_dict_is_a_pytree_of_parameters():
    torch = pytest.importorskip("torch")
    layer, x = torch.nn.GRU(INPUT, 6, 2, batch_first=True, bidirectional=True), normal(2, 4, INPUT)
    params = {name: tensor.numpy() for name, tensor in layer.state_dict().items()}
    expected = tuple(result.detach().numpy() for result in layer(torch.from_numpy(x)))
    assert_close(rj.apply("gru", params, x), expected)


@pytest.mark.parametrize(
    ("cell", "changes", "options", "message"),
    [
        ("lstn", {}, {}, "cell is 'lstn'"),
        ("lstm", {}, {}, "params has the shapes of 'gru'"),
        ("gru", {"offset": normal(15)}, {}, "params holds \\['offset'\\]"),
        ("gru", {"weight_hh_l1": normal(15, 4)}, {}, r"weight_hh \(layer 1\) is \[15, 4\]"),
        ("gru", {"bias_hh_l1": np.ones(15, np.float16)}, {}, r"bias_hh \(layer 1\) is float16"),
        ("gru", {}, {"state": (normal(4, 2, 5),) * 2}, "state must be one array"),
        ("gru", {}, {"resets": normal(2, 4)}, "resets is float32; expected bool"),
        ("gru", {}, {"resets": normal(4, 2) > 0}, r"resets is \[4, 2\]; expected \[2, 4\]"),
        ("gru", {}, {"reverse": True}, "params is bidirectional"),
    ],
)
def test_mistakes_raise_while_tracing(cell, changes, options, message):
    params = make_params("gru") | changes
    with pytest.raises((ValueError, TypeError), match=message):
        jax.eval_shape(lambda: rj.apply(cell, params, normal(2, 4, INPUT), **options))
