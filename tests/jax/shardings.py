import re

import jax
from jax.sharding import AxisType, NamedSharding

AXIS_TYPES = [AxisType.Auto, AxisType.Explicit]


def make_mesh(axis_type, shape=(4,)):
    return jax.make_mesh(shape, ("data", "model")[: len(shape)], (axis_type,) * len(shape))


def place(mesh, arguments, specs):
    pairs = zip(arguments, specs, strict=True)
    return [jax.device_put(argument, NamedSharding(mesh, spec)) for argument, spec in pairs]


def run_without_moving_the_batch(step, arguments):
    compiled = step.lower(*arguments).compile()
    assert not re.findall("all-gather|all-to-all|collective-permute", compiled.as_text())
    return compiled(*arguments)
