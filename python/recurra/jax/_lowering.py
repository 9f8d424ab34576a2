"""The primitive as an XLA custom call.

Where the compiler chooses shardings, it can split a custom call along leading axes that all its
operands and results have. So the batch is cut into one group for each device, every group gets a
broadcast of the weights, and their gradients are summed afterwards. Unlike `custom_partitioning`,
that needs no Python while compiling and puts no address in the module.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive
from jax.extend.mlir.dialects import sdy
from jax.interpreters import mlir

from recurra import _core
from recurra.jax import _composite
from recurra.jax._call import Call, Tensor
from recurra.jax._primitive import call_p, group_shape, on_mesh

CUSTOM_CALL = "recurra"

# The same call, after its batch has been cut.
_cut_p = Primitive("recurra_cut")
_cut_p.multiple_results = True
_cut_p.def_effectful_abstract_eval(call_p.abstract_eval)


def _device_counts(context: mlir.LoweringRuleContext) -> tuple[int, int]:
    """How many devices run the program, and over how many the compiler may shard this call."""
    axes: Any = context.module_context.axis_context
    devices = axes.mesh.size if isinstance(axes, mlir.SPMDAxisContext) else axes.num_devices
    mesh = on_mesh(context.avals_in).sharding.mesh
    decided = math.prod(mesh.shape[name] for name in (*mesh.manual_axes, *mesh.explicit_axes))
    return devices, devices // decided


def _types(context: mlir.LoweringRuleContext) -> list[Any]:
    return [*context.avals_in, *context.avals_out]


def _custom_call(
    context: mlir.LoweringRuleContext, operands: Sequence[Any], call: Call, **extra: Any
) -> Any:
    devices = _device_counts(context)[0]
    tensors = (*call.operands, *call.results)
    batch_axes = [-1 if tensor.batch_axis is None else tensor.batch_axis for tensor in tensors]
    return jax.ffi.ffi_lowering(CUSTOM_CALL, extra_attributes=extra)(
        context,
        *operands,
        operation=call.operation,
        backward=int(call.stage == "backward"),
        slots=np.array([tensor.slot for tensor in tensors], np.int64),
        batch_axes=np.array(batch_axes, np.int64),
        group_rank=call.group_rank,
        devices=devices,
        local_devices=math.ceil(devices / jax.process_count()),
        **dict(call.attributes),
    )


def _sharding_rule(context: mlir.LoweringRuleContext, group_rank: int) -> Any:
    """Ties together the group axes of all operands and results, and no others."""
    types = _types(context)
    sizes = [*types[0].shape[:group_rank], *(n for t in types for n in t.shape[group_rank:])]
    fresh = count(group_rank)
    mappings = [
        sdy.TensorMappingAttr.get(
            dim_mappings=[
                sdy.DimMappingAttr.get(factor_indices=[axis if axis < group_rank else next(fresh)])
                for axis in range(each.ndim)
            ]
        )
        for each in types
    ]
    return sdy.OpShardingRuleAttr.get(
        factor_sizes=sizes,
        operand_mappings=mappings[: len(context.avals_in)],
        result_mappings=mappings[len(context.avals_in) :],
        is_custom=True,
    )


def _lower_cut(context: mlir.LoweringRuleContext, *operands: Any, call: Call) -> Any:
    extra = {
        "mhlo.frontend_attributes": mlir.ir_attribute({"num_batch_dims": str(call.group_rank)}),
        "sdy.sharding_rule": _sharding_rule(context, call.group_rank),
    }
    return _custom_call(context, operands, call, **extra)


def _run_in_groups(call: Call, operands: Sequence[Array], devices: int) -> list[Array]:
    rank, batch_size = call.group_rank, call.batch_size(operands)
    groups = (*group_shape(call, operands), math.gcd(batch_size, devices))

    def cut(operand: Array, tensor: Tensor) -> Array:
        if tensor.batch_axis is None:
            operand = jnp.expand_dims(operand, rank)
        else:
            axis = rank + tensor.batch_axis
            before, after = operand.shape[:axis], operand.shape[axis + 1 :]
            operand = operand.reshape(*before, groups[-1], batch_size // groups[-1], *after)
            operand = jnp.moveaxis(operand, axis, rank)
        return jnp.broadcast_to(operand, groups + operand.shape[rank + 1 :])

    def join(result: Array, tensor: Tensor) -> Array:
        if tensor.batch_axis is None:
            return result.sum(rank)
        axis = rank + tensor.batch_axis
        return lax.collapse(jnp.moveaxis(result, rank, axis), axis, axis + 2)

    pieces = map(cut, operands, call.operands)
    results = _cut_p.bind(*pieces, call=replace(call, group_rank=rank + 1))
    return list(map(join, results, call.results))


def _lower(context: mlir.LoweringRuleContext, *operands: Any, call: Call) -> Any:
    if call.stage == "tangent":  # Forward mode; reverse mode has transposed it by now.
        return mlir.lower_fun(partial(_composite.evaluate, call))(context, *operands)
    devices = _device_counts(context)[1]
    sizes = [size for each in _types(context) for size in each.shape]
    if devices == 1 or any(map(jax.export.is_symbolic_dim, sizes)):
        return _custom_call(context, operands, call)
    return mlir.lower_fun(lambda *arrays: _run_in_groups(call, arrays, devices))(context, *operands)


if not hasattr(_core, "xla_handlers"):
    raise ImportError("Recurra was built without jaxlib's headers; install jaxlib and build again")
for _platform, _handler in _core.xla_handlers().items():
    jax.ffi.register_ffi_target(CUSTOM_CALL, _handler, _platform)
jax.ffi.register_ffi_target_as_batch_partitionable(CUSTOM_CALL)
mlir.register_lowering(call_p, _lower)
mlir.register_lowering(_cut_p, _lower_cut)
