"""A call's derivatives in JAX's own operations, for what the kernels cannot give."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from recurra.jax import _scan
from recurra.jax._call import RESERVE, Call, Tensor
from recurra.jax._primitive import group_shape


def evaluate(call: Call, *operands: Array) -> list[Array]:
    """The results of a "tangent" or "backward" call. The reserve goes unread."""
    if call.operation != "rnn":
        raise NotImplementedError(
            "the transducer losses have only first derivatives in reverse mode"
        )
    if call.group_rank > 0:
        size = group_shape(call, operands)[0]
        items = (jnp.broadcast_to(operand, (size, *operand.shape[1:])) for operand in operands)
        return jax.vmap(partial(evaluate, replace(call, group_rank=call.group_rank - 1)))(*items)

    given = dict(zip(call.operands, operands, strict=True))
    values = {tensor.number: array for tensor, array in given.items() if not tensor.is_derivative}
    incoming = {tensor: array for tensor, array in given.items() if tensor.is_derivative}

    def between(
        free: Sequence[Tensor], wanted: Sequence[Tensor]
    ) -> tuple[Callable[..., list[Array]], list[Array]]:
        def function(*arrays: Array) -> list[Array]:
            changed = {tensor.number: array for tensor, array in zip(free, arrays, strict=True)}
            outputs = dict(
                enumerate(_scan.rnn(dict(call.attributes), values | changed), RESERVE + 1)
            )
            return [outputs[tensor.number] for tensor in wanted]

        return function, [values[tensor.number] for tensor in free]

    if call.stage == "tangent":
        function, point = between(list(incoming), call.results)
        return list(jax.jvp(function, point, list(incoming.values()))[1])
    function, point = between(call.results, list(incoming))
    return list(jax.vjp(function, *point)[1](list(incoming.values())))
