"""The primitive's derivatives.

They are rules of the primitive and not a `custom_vjp`, which `vmap` would map as a whole: the
gradient of a mapped call would then be a sum of weight gradients, one for each item.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
from jax import Array
from jax.interpreters import ad

from recurra.jax import _composite
from recurra.jax._call import RESERVE, Call, Tensor
from recurra.jax._primitive import bind, call_p


def _nonzero(tensors: Sequence[Tensor], derivatives: Sequence[Any]) -> dict[Tensor, Any]:
    pairs = zip(tensors, derivatives, strict=True)
    return {t.derivative(): value for t, value in pairs if not isinstance(value, ad.Zero)}


def _zero_tangent(value: Array) -> Any:
    return ad.Zero(jax.typeof(value).to_tangent_aval())


def _jvp_of_derivative(call: Call, primals: Sequence[Array], tangents: Sequence[Any]) -> Any:
    moving = [index for index, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)]

    def function(*arrays: Array) -> list[Array]:
        operands = dict(enumerate(primals)) | dict(zip(moving, arrays, strict=True))
        return _composite.evaluate(call, *operands.values())

    return jax.jvp(function, [primals[i] for i in moving], [tangents[i] for i in moving])


def _jvp(primals: Sequence[Array], tangents: Sequence[Any], *, call: Call) -> Any:
    if call.stage != "forward":
        return _jvp_of_derivative(call, primals, tangents)
    outputs = tuple(tensor for tensor in call.results if tensor.number != RESERVE)
    *values, reserve = bind(replace(call, results=(*outputs, call.reserve)), primals)
    incoming = _nonzero(call.operands, tangents)
    linear = replace(
        call,
        stage="tangent",
        operands=(*call.operands, call.reserve, *incoming),
        results=tuple(tensor.derivative() for tensor in outputs),
    )
    outgoing = bind(linear, [*primals, reserve, *incoming.values()]) if outputs else []
    if call.reserve in call.results:
        # The reserve only caches what the inputs determine, and what reads it takes them too.
        return [*values, reserve], [*outgoing, _zero_tangent(reserve)]
    return values, outgoing


def _transpose(cotangents: Sequence[Any], *operands: Any, call: Call) -> list[Array | None]:
    given = dict(zip(call.operands, operands, strict=True))
    wanted = tuple(tensor for tensor, value in given.items() if ad.is_undefined_primal(value))
    if call.stage != "tangent" or not all(tensor.is_derivative for tensor in wanted):
        raise NotImplementedError(f"{call.operation} is not linear, so it has no transpose")
    incoming = _nonzero(call.results, cotangents)
    if not incoming:
        return [None] * len(operands)
    known = {tensor: value for tensor, value in given.items() if not tensor.is_derivative}
    known |= incoming
    backward = replace(call, stage="backward", operands=tuple(known), results=wanted)
    gradients = dict(zip(wanted, bind(backward, list(known.values())), strict=True))

    def unbroadcast(tensor: Tensor) -> Array:
        gradient, shape = gradients[tensor], given[tensor].aval.shape
        axes = [axis for axis in range(call.group_rank) if shape[axis] != gradient.shape[axis]]
        return gradient.sum(axes, keepdims=True) if axes else gradient

    return [unbroadcast(tensor) if tensor in gradients else None for tensor in call.operands]


ad.primitive_jvps[call_p] = _jvp
ad.primitive_transposes[call_p] = _transpose
