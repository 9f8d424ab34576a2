"""A sharded batch stays where it is, and gives one device's results."""

import socket
import subprocess
import sys
from functools import partial

import jax
import numpy as np
import pytest
import recurra.jax as rj
from jax import P
from jax.sharding import AxisType

from tests.jax.problems import INPUT, energy, make_params, normal
from tests.jax.reference import assert_close
from tests.jax.shardings import AXIS_TYPES, make_mesh, place, run_without_moving_the_batch

PARAMS, X, STATE = make_params("gru"), normal(8, 6, INPUT), normal(4, 8, 5)
LENGTHS = np.array([6, 0, 3, 5, 1, 6, 2, 4], np.int32)
ARGUMENTS = PARAMS, X, STATE, LENGTHS
SPECS = P(), P("data"), P(None, "data"), P("data")


def forward(params, x, state, lengths, **options):
    return rj.apply("gru", params, x, state, lengths=lengths, **options)


def training_step(forward):
    def loss(*arguments):
        results = forward(*arguments)
        return energy(results), results

    return jax.jit(jax.grad(loss, (0, 1, 2), has_aux=True))


@pytest.mark.parametrize("shape", [(4,), (2, 2)])
@pytest.mark.parametrize("axis_type", AXIS_TYPES)
def test_sharded_inputs_to_jit(axis_type, shape):
    step = training_step(partial(forward, dropout=0.3, key=jax.random.key(1)))
    arguments = place(make_mesh(axis_type, shape), ARGUMENTS, SPECS)
    results = run_without_moving_the_batch(step, arguments)
    assert_close(results, step(*ARGUMENTS))
    assert results[1][0].sharding.is_equivalent_to(arguments[1].sharding, 3)


@pytest.mark.parametrize("axis_type", AXIS_TYPES)
def test_time_major_under_set_mesh_with_replicated_lengths(axis_type):
    step = training_step(partial(forward, time_major=True))
    arguments = PARAMS, X.swapaxes(0, 1), STATE, LENGTHS
    expected, mesh = step(*arguments), make_mesh(axis_type)
    with jax.set_mesh(mesh):
        placed = place(mesh, arguments, (P(), P(None, "data"), P(None, "data"), P()))
        assert_close(run_without_moving_the_batch(step, placed), expected)


@pytest.mark.parametrize("axis_type", AXIS_TYPES)
def test_any_other_sharding_is_still_right(axis_type):
    step, arguments = training_step(forward), (PARAMS, X[:6], STATE[:, :6], LENGTHS[:6])
    specs = P(), P("model", "data"), P("data"), P()
    assert_close(step(*place(make_mesh(axis_type, (2, 2)), arguments, specs)), step(*arguments))


@pytest.mark.parametrize(("shape", "check_vma"), [((4,), True), ((4,), False), ((2, 2), True)])
def test_shard_map(shape, check_vma):
    mesh = make_mesh(AxisType.Auto, shape)
    mapped = jax.shard_map(
        forward,
        mesh=mesh,
        in_specs=SPECS,
        out_specs=SPECS[1:3],
        axis_names={"data"},
        check_vma=check_vma,
    )
    results = run_without_moving_the_batch(training_step(mapped), place(mesh, ARGUMENTS, SPECS))
    assert_close(results, training_step(forward)(*ARGUMENTS))


@pytest.mark.parametrize("axis_type", AXIS_TYPES)
def test_vmap_over_a_sharded_axis(axis_type):
    over_sequences = partial(jax.vmap, in_axes=(None, 0, 1, 0))
    arguments = place(make_mesh(axis_type), ARGUMENTS, SPECS)
    of_vmap, of_grad = (
        training_step(over_sequences(forward)),
        over_sequences(training_step(forward)),
    )
    for step in (of_vmap, jax.jit(of_grad)):
        assert_close(run_without_moving_the_batch(step, arguments), step(*ARGUMENTS))


@pytest.mark.parametrize("axis_type", AXIS_TYPES)
def test_an_ensemble_with_one_member_on_each_device(axis_type):
    members = jax.tree.map(lambda a: np.stack([a, a / 2, -a, 2 * a]), PARAMS)
    step = jax.jit(jax.vmap(training_step(forward), (0, None, None, None)))
    arguments = members, *ARGUMENTS[1:]
    placed = place(make_mesh(axis_type), arguments, (P("data"), P(), P(), P()))
    assert_close(run_without_moving_the_batch(step, placed), step(*arguments))


@pytest.mark.parametrize("batch", [0, 2, 6])
def test_a_batch_that_the_devices_do_not_divide(batch):
    mesh, arguments = (
        make_mesh(AxisType.Auto),
        (PARAMS, X[:batch], STATE[:, :batch], LENGTHS[:batch]),
    )

    def constrained(params, x, *rest):
        return forward(
            params, jax.lax.with_sharding_constraint(x, jax.NamedSharding(mesh, P("data"))), *rest
        )

    results = training_step(constrained)(*place(mesh, arguments, [P()] * 4))
    assert_close(results, training_step(forward)(*arguments))


@pytest.mark.parametrize("axis_type", AXIS_TYPES)
def test_a_bad_length_on_one_device_is_nan_for_that_sequence(axis_type):
    step, lengths = training_step(forward), np.where(np.arange(8) == 5, 7, LENGTHS)
    gradients, (y, _) = step(*place(make_mesh(axis_type), (PARAMS, X, STATE, lengths), SPECS))
    (_, expected_gradient, _), (expected_y, _) = step(*ARGUMENTS)
    for actual, expected in ((y, expected_y), (gradients[1], expected_gradient)):
        assert np.isnan(np.asarray(actual)[5]).all()
        assert_close(np.delete(np.asarray(actual), 5, 0), np.delete(np.asarray(expected), 5, 0))
    assert np.isnan(np.asarray(gradients[0]["weight_hh_l0"])).all()


def test_two_processes():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, "-m", "tests.jax.distributed_worker", address]
    workers = [
        subprocess.Popen([*command, index], stdout=subprocess.PIPE, text=True) for index in "01"
    ]
    try:
        outputs = [worker.communicate(timeout=300)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert [output.splitlines()[-1:] for output in outputs] == [["equal on 2 devices"]] * 2
