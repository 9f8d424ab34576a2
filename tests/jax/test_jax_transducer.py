"""The transducer losses, against a float64 sum over the lattice."""

from functools import partial
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import recurra.jax as rj
from jax import P

from tests.jax import reference
from tests.jax.problems import kernel_calls, normal
from tests.jax.reference import TOLERANCES, assert_close, assert_matches
from tests.jax.shardings import AXIS_TYPES, make_mesh, place, run_without_moving_the_batch

FRAMES, LABELS = np.array(list(product(range(1, 4), range(4))), np.int32).T
BATCH, VOCABULARY, WIDTH = len(FRAMES), 6, 9
TARGETS = np.random.default_rng(0).integers(1, VOCABULARY - 1, (BATCH, 3), np.int32)
LABELLING = TARGETS, FRAMES, LABELS
LOGITS = normal(BATCH, 4, 4, VOCABULARY)
ACTIVATIONS = {"relu": reference.relu, "tanh": np.tanh, None: lambda x: x}


def expected_losses(logits, blank=-1, normalize=True):
    probability = np.exp(logits)
    if normalize:
        probability = probability / probability.sum(-1, keepdims=True)

    def finish(b, t, u):
        is_last = t == FRAMES[b] - 1
        after_blank = u == LABELS[b] if is_last else finish(b, t + 1, u)
        total = probability[b, t, u, blank] * after_blank
        if u < LABELS[b]:
            total += probability[b, t, u, TARGETS[b, u]] * finish(b, t, u + 1)
        return total

    return -np.log([finish(b, 0, 0) for b in range(BATCH)])


def joint_inputs(dtype="float32"):
    shapes = (BATCH, 4, WIDTH), (BATCH, 4, WIDTH), (VOCABULARY, WIDTH), (VOCABULARY,)
    return tuple((0.5 * normal(*s, seed=n)).astype(dtype) for n, s in enumerate(shapes))


def losses(logits, labelling=LABELLING, **options):
    return rj.rnnt_loss(logits, *labelling, reduction="none", **options)


def joint_losses(*inputs, labelling=LABELLING, **options):
    return rj.joint_rnnt_loss(*inputs, *labelling, blank=0, reduction="none", **options)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_loss_of_logits(dtype, float64):
    assert jax.eval_shape(losses, LOGITS.astype(dtype)).dtype == dtype
    ours = partial(losses, labelling=[array.astype(np.int64) for array in LABELLING])
    assert_matches(ours, expected_losses, (LOGITS.astype(dtype),), TOLERANCES[dtype])


@pytest.mark.parametrize(
    ("dtype", "activation"),
    [("float64", "relu"), ("float32", "tanh"), ("float16", None), ("bfloat16", "relu")],
)
def test_fused_loss(dtype, activation, float64):
    def expected(encoded, predicted, weight, bias):
        joint = ACTIVATIONS[activation](encoded[:, :, None] + predicted[:, None])
        return expected_losses(joint @ weight.T + (0 if bias is None else bias), blank=0)

    *inputs, bias = joint_inputs(dtype)
    point = (*inputs, bias if activation else None)
    assert_matches(partial(joint_losses, activation=activation), expected, point, TOLERANCES[dtype])


def test_options():
    expected = expected_losses(LOGITS.astype(float))
    assert_close(rj.rnnt_loss(LOGITS + 100, *LABELLING), expected.mean())
    assert_close(rj.rnnt_loss(LOGITS, *LABELLING, reduction="sum"), expected.sum())
    unnormalized = partial(expected_losses, blank=0, normalize=False)
    assert_matches(partial(losses, blank=0, fused_log_softmax=False), unnormalized, (LOGITS,), 1e-5)

    def gradient(**options):
        return np.asarray(jax.jit(jax.grad(lambda x: losses(x, **options).sum()))(LOGITS))

    assert_close(gradient(clamp=0.1), gradient().clip(-0.1, 0.1))
    plain = gradient(fused_log_softmax=False)
    scales = np.where(np.arange(VOCABULARY) == VOCABULARY - 1, 1, 1.5)
    assert_close(gradient(fused_log_softmax=False, fastemit_lambda=0.5), plain * scales)


def test_padding_is_never_read_and_gets_no_gradient():
    frames, positions = np.ogrid[:4, :4]
    inside = (frames < FRAMES[:, None, None]) & (positions <= LABELS[:, None, None])
    targets = np.where(np.arange(3) < LABELS[:, None], TARGETS, -1)
    run = jax.jit(jax.value_and_grad(rj.rnnt_loss))
    dirty = run(np.where(inside[..., None], LOGITS, np.nan), targets, FRAMES, LABELS)
    assert_close(dirty, run(LOGITS, *LABELLING), 0)
    assert not np.asarray(dirty[1])[~inside].any()


@pytest.mark.parametrize(("index", "value"), [(0, -1), (0, 5), (0, 6), (1, 0), (1, 5), (2, 4)])
def test_a_bad_traced_label_or_length_is_an_error(index, value):
    labelling = [array.copy() for array in LABELLING]
    labelling[index][7] = value
    with pytest.raises(Exception, match=f"utterance 7 has (the label )?{value}"):
        losses(LOGITS, labelling).block_until_ready()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: losses(LOGITS[0]), r"logits is \[4, 4, 6\]; expected 4 axes"),
        (lambda: losses(LOGITS, (TARGETS, FRAMES[:2], LABELS)), r"logit_lengths is \[2\]"),
        (lambda: losses(LOGITS, (TARGETS, FRAMES, LABELS / 2)), "target_lengths is float32"),
        (lambda: losses(LOGITS, blank=6), "blank is 6"),
        (lambda: rj.rnnt_loss(LOGITS, *LABELLING, reduction="max"), "reduction is 'max'"),
        (lambda: joint_losses(*joint_inputs(), activation="gelu"), "activation is 'gelu'"),
        (lambda: joint_losses(*joint_inputs(), dropout=0.1), "needs a key"),
        (lambda: joint_losses(*joint_inputs()[:2], normal(9, 6), None), r"weight is \[9, 6\]"),
    ],
)
def test_mistakes_raise_while_tracing(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jax.eval_shape(call)


def test_dropout_has_one_mask_in_both_passes(float64):
    inputs = joint_inputs("float64")

    @jax.jit
    @jax.value_and_grad
    def run(inputs, seed):
        return joint_losses(*inputs, activation="tanh", dropout=0.4, key=jax.random.key(seed)).sum()

    direction = reference.random_like(inputs)
    ahead, behind = (
        run(jax.tree.map(lambda a, d, h=h: a + h * d, inputs, direction), 0)[0]
        for h in (1e-6, -1e-6)
    )
    assert_close((ahead - behind) / 2e-6, reference.dot(run(inputs, 0)[1], direction), 1e-7)
    assert run(inputs, 0)[0] != run(inputs, 1)[0]


def test_vmap_of_grad_and_grad_of_vmap():
    *sequences, weight, bias = joint_inputs()

    def loss(weight, encoded, predicted, *labelling):
        return joint_losses(encoded, predicted, weight, bias, labelling=labelling).sum()

    items = [array.reshape(3, 4, *array.shape[1:]) for array in (*sequences, *LABELLING)]
    mapped, gradient = partial(jax.vmap, in_axes=(None, 0, 0, 0, 0, 0)), jax.jit(jax.grad(loss))
    each = np.stack([gradient(weight, *item) for item in zip(*items, strict=True)])
    assert_close(jax.jit(mapped(gradient))(weight, *items), each)
    total = jax.grad(lambda weight: mapped(loss)(weight, *items).sum())
    assert_close(jax.jit(total)(weight), each.sum(0))
    assert kernel_calls(total, weight) == [["12xf32", "12x4x4x4xi32"], ["6x9xf32"]]


def test_an_exported_loss_runs_at_other_sizes():
    shapes = ["batch, frames, labels + 1, _", "batch, labels", "batch", "batch"]
    arguments, step = [LOGITS, *LABELLING], jax.jit(jax.value_and_grad(rj.rnnt_loss))
    allowed = [jax.export.DisabledSafetyCheck.custom_call("recurra")]
    symbolic = jax.export.symbolic_args_specs(arguments, shapes)
    exported = jax.export.export(step, disabled_checks=allowed)(*symbolic)
    assert_close(exported.call(*arguments), step(*arguments), 0)


def test_inference_keeps_no_reserve():
    assert kernel_calls(joint_losses, *joint_inputs()) == [["12xf32"]]


def test_forward_mode_and_second_derivatives_raise():
    def loss(logits):
        return rj.rnnt_loss(logits, *LABELLING)

    of_norm = jax.grad(lambda x: jnp.square(jax.grad(loss)(x)).sum())
    for transformed in (lambda x: jax.jvp(loss, (x,), (x,)), of_norm):
        with pytest.raises(NotImplementedError, match="only first derivatives in reverse mode"):
            jax.jit(transformed)(LOGITS)


@pytest.mark.parametrize("axis_type", AXIS_TYPES)
def test_a_sharded_batch(axis_type):
    @jax.jit
    @partial(jax.grad, argnums=(0, 1, 2, 3), has_aux=True)
    def step(*arguments):
        each = joint_losses(
            *arguments[:4], labelling=arguments[4:], dropout=0.2, key=jax.random.key(0)
        )
        return each.mean(), each

    mesh, arguments = make_mesh(axis_type), [*joint_inputs(), *LABELLING]
    specs = [P("data"), P("data"), P(), P(), P("data"), P("data"), P("data")]
    expected = step(*arguments)
    assert_close(run_without_moving_the_batch(step, place(mesh, arguments, specs)), expected)

    arguments[4] = np.where(np.arange(BATCH)[:, None] == 7, VOCABULARY, TARGETS)
    each = np.asarray(step(*place(mesh, arguments, specs))[1])
    assert np.isnan(each[7])
    assert_close(np.delete(each, 7), np.delete(np.asarray(expected[1]), 7))
