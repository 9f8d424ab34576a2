"""Small random networks and inputs, as NumPy arrays."""

import re

import jax
import numpy as np
import recurra.jax as rj

from tests.jax.reference import random_like

INPUT, HIDDEN = 3, 5


def make_params(cell, layers=2, bidirectional=True, *, seed=0, hidden=HIDDEN, **options):
    shapes = jax.eval_shape(
        lambda: rj.init_params(
            jax.random.key(0), cell, INPUT, hidden, layers, bidirectional, **options
        )
    )
    return jax.tree.map(lambda a: (0.4 * a).astype(a.dtype), random_like(shapes, seed))


def normal(*shape, seed=3, dtype=np.float32):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def make_state(cell, params, x):
    return random_like(jax.eval_shape(lambda: rj.apply(cell, params, x)[1]), seed=4)


def energy(results):
    return sum((leaf**2).sum() for leaf in jax.tree.leaves(results))


def kernel_calls(function, *arguments):
    """The result types of each call to the kernels, in the lowered program."""
    lines = jax.jit(function).lower(*arguments).as_text().splitlines()
    calls = [line.rpartition("->")[2] for line in lines if "custom_call @recurra" in line]
    return [re.findall(r"tensor<(\w+)>", call) for call in calls]
