"""JAX's transformations give a Python loop's values, and compute no more than is needed."""

import subprocess
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import recurra.jax as rj

from tests.jax import reference
from tests.jax.problems import INPUT, energy, kernel_calls, make_params, make_state, normal
from tests.jax.reference import assert_close, directional_derivative, random_like

PARAMS = make_params("lstm", 2, False)
X, LENGTHS = normal(2, 4, INPUT), np.array([4, 2], np.int32)
STACKED = (
    jax.tree.map(
        lambda *a: np.stack(a), *(make_params("lstm", 2, False, seed=s) for s in range(3))
    ),
    normal(3, 2, 4, INPUT),
    np.array([[4, 2], [0, 3], [1, 4]], np.int32),
)


def forward(params, x, lengths):
    return rj.apply("lstm", params, x, lengths=lengths)


def loss(params, x, lengths):
    return energy(forward(params, x, lengths))


gradients = jax.jit(jax.grad(loss, (0, 1)))


def arguments_for(axes):
    return [
        one if a is None else many
        for one, many, a in zip((PARAMS, X, LENGTHS), STACKED, axes, strict=True)
    ]


def loop(function, axes):
    def item(index):
        pairs = zip(arguments_for(axes), axes, strict=True)
        return [v if axis is None else jax.tree.map(lambda a: a[index], v) for v, axis in pairs]

    return jax.tree.map(lambda *a: np.stack(a), *(function(*item(index)) for index in range(3)))


@pytest.mark.parametrize("function", [forward, gradients])
@pytest.mark.parametrize("axes", [(None, 0, 0), (None, None, 0), (0, None, None), (0, 0, 0)])
def test_vmap(function, axes):
    assert_close(jax.jit(jax.vmap(function, axes))(*arguments_for(axes)), loop(function, axes))


@pytest.mark.parametrize("axes", [(None, 0, 0), (0, None, None)])
def test_grad_of_vmap(axes):
    total = jax.grad(lambda *arguments: jax.vmap(loss, axes)(*arguments).sum(), (0, 1))
    expected = tuple(
        each if axis == 0 else jax.tree.map(lambda a: a.sum(0), each)
        for each, axis in zip(loop(gradients, axes), axes, strict=False)
    )
    assert_close(jax.jit(total)(*arguments_for(axes)), expected)


@pytest.mark.parametrize("function", [forward, gradients])
def test_nested_vmaps_in_either_order(function):
    over_inputs, over_weights = (None, 0, 0), (0, None, None)
    one = jax.jit(jax.vmap(jax.vmap(function, over_inputs), over_weights))(*STACKED)
    other = jax.jit(jax.vmap(jax.vmap(function, over_weights), over_inputs))(*STACKED)

    def for_each_input(params, *_):
        return loop(lambda _, *inputs: function(params, *inputs), over_inputs)

    expected = loop(for_each_input, over_weights)
    assert_close(one, expected)
    assert_close(other, jax.tree.map(lambda a: a.swapaxes(0, 1), expected))


def test_vmap_over_inputs_is_one_larger_batch_in_both_passes():
    def total(params):
        return jax.vmap(loss, (None, 0, 0))(params, *STACKED[1:]).sum()

    forward_results, backward_results = kernel_calls(jax.grad(total), PARAMS)
    assert forward_results[0] == "6x4x5xf32"
    assert set(backward_results) == {"20x3xf32", "20x5xf32", "20xf32"}


def test_vmap_over_a_later_axis_of_time_major_input():
    def run(x):
        return rj.apply("lstm", PARAMS, x, time_major=True)[0]

    x = normal(4, 2, INPUT, 3)
    assert_close(jax.vmap(run, 3)(x), np.stack([run(x[..., index]) for index in range(3)]))


def test_only_what_is_wanted_is_computed():
    arguments = PARAMS, X, LENGTHS
    assert kernel_calls(forward, *arguments) == [["2x4x5xf32", "2x2x5xf32", "2x2x5xf32"]]
    assert kernel_calls(lambda *a: forward(*a)[1][0], *arguments) == [["2x2x5xf32"]]
    assert kernel_calls(jax.grad(loss, 1), *arguments)[1] == ["2x4x3xf32"]
    assert kernel_calls(lambda *a: gradients(*a)[0]["bias_hh_l1"], *arguments)[1] == ["20xf32"]


def test_checkpoint_keeps_no_reserve_from_the_first_pass():
    again = jax.value_and_grad(jax.checkpoint(loss), (0, 1))
    first, second, _ = kernel_calls(again, PARAMS, X, LENGTHS)
    assert len(first) == len(second) - 1
    assert_close(jax.jit(again)(PARAMS, X, LENGTHS)[1], gradients(PARAMS, X, LENGTHS))


def test_chunks_inside_scan_equal_the_whole():
    def chunked(params, x, state):
        chunks = x.reshape(2, 2, 2, INPUT).swapaxes(0, 1)
        state, y = jax.lax.scan(lambda s, c: rj.apply("lstm", params, c, s)[::-1], state, chunks)
        return y.swapaxes(0, 1).reshape(2, 4, -1), state

    point = PARAMS, X, make_state("lstm", PARAMS, X)
    reference.assert_matches(chunked, partial(reference.rnn, "lstm"), point, 1e-5)


def test_without_jit():
    expected = gradients(PARAMS, X, LENGTHS)
    assert_close(jax.grad(loss, (0, 1))(PARAMS, X, LENGTHS), expected)
    with jax.disable_jit():
        assert_close(jax.grad(loss, (0, 1))(PARAMS, X, LENGTHS), expected)


def test_jax_strictest_settings():
    def narrow_loss(params):
        return energy(forward(params, X.astype(jnp.bfloat16), LENGTHS))

    params = jax.tree.map(lambda array: array.astype(jnp.bfloat16), PARAMS)
    expected = jax.jit(jax.grad(narrow_loss))(params)
    jnp.full((2, 2, 4, 30), jnp.nan).delete()  # The reserve may be given this memory.
    with (
        jax.debug_nans(True),
        jax.enable_checks(True),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
    ):
        assert_close(jax.grad(narrow_loss)(params), expected, reference.TOLERANCES["bfloat16"])


@pytest.mark.parametrize("cell", reference.GATES)
def test_forward_mode(cell):
    params = make_params(cell, 1 + (cell == "tanh"), projection_size=2 * (cell == "lstm"))
    point = params, X, make_state(cell, params, X)
    options = {"lengths": np.array([4, 3]), "resets": np.array([[1, 0, 1, 0], [0, 1, 0, 1]], bool)}
    direction = random_like(point, seed=5)
    actual = jax.jit(partial(jax.jvp, partial(rj.apply, cell, **options)))(point, direction)[1]
    expected = directional_derivative(partial(reference.rnn, cell, **options), point, direction)
    assert_close(actual, expected)


def test_second_derivatives_match_differences_of_the_kernels_gradients(float64):
    x = normal(2, 3, 2, dtype=float)

    def flat_loss(weights):
        return energy(rj.gru(x, None, weights, [3, 2], 2, 1, 1, 0.0, False))

    weights, gradient = normal(15, dtype=float), jax.jit(jax.grad(flat_loss))
    ahead, behind = (
        np.array([gradient(weights + d) for d in h * np.eye(15)]) for h in (1e-6, -1e-6)
    )
    hessian = (ahead - behind) / 2e-6
    assert_close(jax.jit(jax.hessian(flat_loss))(weights), hessian, 1e-8)
    of_norm = jax.jit(jax.grad(lambda w: energy(gradient(w))))(weights)
    assert_close(of_norm, 2 * hessian @ np.asarray(gradient(weights)), 1e-8)


def test_higher_derivatives_with_dropout_raise():
    def dropped(x):
        return energy(rj.apply("lstm", PARAMS, x, dropout=0.5, key=jax.random.key(0)))

    for transformed in (jax.jacfwd(dropped), jax.grad(lambda x: energy(jax.grad(dropped)(x)))):
        with pytest.raises(NotImplementedError, match="with dropout"):
            jax.jit(transformed)(X)


def test_the_program_does_not_grow_with_the_steps():
    def lines(steps):
        x = jax.ShapeDtypeStruct((2, steps, INPUT), jnp.float32)
        return len(gradients.lower(PARAMS, x, LENGTHS).as_text().splitlines())

    assert lines(16) == lines(100_000)


def test_an_exported_program_runs_at_other_sizes():
    batch, steps = jax.export.symbolic_shape("batch, steps")
    x, lengths = (
        jax.ShapeDtypeStruct((batch, steps, INPUT), "float32"),
        jax.ShapeDtypeStruct((batch,), "int32"),
    )
    allowed = [jax.export.DisabledSafetyCheck.custom_call("recurra")]
    exported = jax.export.export(gradients, disabled_checks=allowed)(PARAMS, x, lengths)
    assert_close(exported.call(PARAMS, X, LENGTHS), gradients(PARAMS, X, LENGTHS), 0)


LOWER = """
import jax, recurra.jax as rj
jax.config.update("jax_num_cpu_devices", 2)
mesh = jax.make_mesh((2,), ("data",), (jax.sharding.AxisType.Auto,))
params = jax.eval_shape(lambda: rj.init_params(jax.random.key(0), "gru", 64, 64, 2))
for sharding in (None, jax.NamedSharding(mesh, jax.P("data"))):
    x = jax.ShapeDtypeStruct((32, 50, 64), "float32", sharding=sharding)
    print(jax.jit(jax.grad(lambda p, x: rj.apply("gru", p, x)[0].sum())).lower(params, x).as_text())
"""


def test_lowering_is_the_same_in_any_process_and_for_any_thread_count(monkeypatch):
    texts = []
    for threads in "12":
        monkeypatch.setenv("OMP_NUM_THREADS", threads)
        texts.append(subprocess.check_output([sys.executable, "-c", LOWER], text=True))
    assert texts[0] == texts[1]
    assert texts[0].count("custom_call") == texts[0].count("custom_call @recurra") == 4
