"""The JAX primitive behind every operation, with its rules for types, `vmap` and dead results."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import JaxprEqn, Primitive
from jax.interpreters import batching, partial_eval
from jax.sharding import PartitionSpec

from recurra.jax._call import Call, Shape

call_p = Primitive("recurra")
call_p.multiple_results = True


def _varying_axes(value: Any) -> frozenset[str]:
    return frozenset(jax.typeof(value).manual_axis_type.varying)


def bind(call: Call, operands: Sequence[Any]) -> list[Array]:
    """Under `shard_map`, weights come to vary like the batch, so that JAX sums their gradients."""
    varying = frozenset[str]().union(*map(_varying_axes, operands))

    def vary(operand: Any) -> Any:
        missing = tuple(sorted(varying - _varying_axes(operand)))
        return lax.pcast(operand, missing, to="varying") if missing else operand

    return list(call_p.bind(*map(vary, operands), call=call))


def group_shape(call: Call, operands: Sequence[Any]) -> Shape:
    return jnp.broadcast_shapes(*(operand.shape[: call.group_rank] for operand in operands))


def on_mesh(types: Iterable[Any]) -> Any:
    """One of the types that has a mesh, if any has. A constant's has none."""
    return min(types, key=lambda each: each.sharding.mesh.empty)


def spec_along(axis: int | None, mesh_axes: Any) -> Any:
    return PartitionSpec(*() if axis is None else (*[None] * axis, mesh_axes))


@partial(jax.jit, static_argnames="call")
def _run_eagerly(*operands: Array, call: Call) -> list[Array]:
    return list(call_p.bind(*operands, call=call))


def _implementation(*operands: Array, call: Call) -> list[Array]:
    with jax.disable_jit(False):
        results: list[Array] = _run_eagerly(*operands, call=call)
    return results


def _result_types(*operands: Any, call: Call) -> list[Any]:
    groups, batch_size = group_shape(call, operands), call.batch_size(operands)
    model = on_mesh(operands)
    whole = model.sharding.update(spec=spec_along(None, None))
    return [
        model.update(
            shape=groups + result.shape(batch_size),
            dtype=result.dtype,
            weak_type=False,
            sharding=whole,
        )
        for result in call.results
    ]


def _fold(call: Call, operands: Sequence[Array], mapped: Sequence[int | None], size: Any) -> Any:
    """Sequence b of mapped item v becomes sequence v * B + b."""
    folded, batch_sizes = [], []
    for operand, source, tensor in zip(operands, mapped, call.operands, strict=True):
        if tensor.batch_axis is not None:
            axis = call.group_rank + tensor.batch_axis
            operand = jnp.moveaxis(batching.bdim_at_front(operand, source, size), 0, axis)
            batch_sizes.append(operand.shape[axis + 1])
            operand = lax.collapse(operand, axis, axis + 2)
        folded.append(operand)

    results, axes = [], []
    for result, tensor in zip(bind(call, folded), call.results, strict=True):
        assert tensor.batch_axis is not None
        axis = call.group_rank + tensor.batch_axis
        results.append(
            result.reshape(*result.shape[:axis], size, batch_sizes[0], *result.shape[axis + 1 :])
        )
        axes.append(axis)
    return results, axes


def _map_on_shards(
    call: Call, operands: Sequence[Array], mapped: Sequence[int | None], mesh_axes: tuple[str, ...]
) -> list[Array]:
    """For a mapped axis whose type says that it is sharded: each device maps over its own part."""
    on_shards: Any = jax.shard_map(
        jax.vmap(lambda *items: bind(call, items), tuple(mapped)),
        mesh=on_mesh(map(jax.typeof, operands)).sharding.mesh,
        in_specs=tuple(spec_along(axis, mesh_axes) for axis in mapped),
        out_specs=spec_along(0, mesh_axes),
        axis_names=frozenset(mesh_axes),
    )
    return list(on_shards(*operands))


def _map(axis: Any, operands: Sequence[Array], mapped: Sequence[int | None], *, call: Call) -> Any:
    """Folds the mapped axis into the batch, unless weights or their gradients differ along it."""
    differing = [t for t, source in zip(call.operands, mapped, strict=True) if source is not None]
    if not differing:
        return bind(call, operands), [None] * len(call.results)
    if axis.explicit_mesh_axis:
        results = _map_on_shards(call, operands, mapped, axis.explicit_mesh_axis)
    elif all(tensor.batch_axis is not None for tensor in (*differing, *call.results)):
        return _fold(call, operands, mapped, axis.size)
    else:
        grouped = [batching.bdim_at_front(*pair, 1) for pair in zip(operands, mapped, strict=True)]
        results = bind(replace(call, group_rank=call.group_rank + 1), grouped)
    return results, [0] * len(results)


def _drop_unused(used: list[bool], equation: JaxprEqn) -> tuple[list[bool], JaxprEqn | None]:
    """A result that nothing reads, such as the reserve under `jax.checkpoint`, is not computed."""
    if not any(used):
        return [False] * len(equation.invars), None
    call = equation.params["call"]
    used = [is_used or t in call.required for is_used, t in zip(used, call.results, strict=True)]
    return [True] * len(equation.invars), equation.replace(
        outvars=list(compress(equation.outvars, used)),
        params={"call": replace(call, results=tuple(compress(call.results, used)))},
    )


call_p.def_impl(_implementation)
call_p.def_abstract_eval(_result_types)
batching.fancy_primitive_batchers[call_p] = _map
partial_eval.dce_rules[call_p] = _drop_unused
