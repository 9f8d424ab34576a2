"""The recurrent operation under autograd and `torch.func`.

First derivatives always come from the kernels. Derivatives of those, and forward mode, come from
`composite`.
"""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch
from torch.autograd import forward_ad

from recurra import _core
from recurra.torch._dispatch import LIBRARY, is_intercepted
from recurra.torch._rnn import composite, vmap
from recurra.torch._rnn.arguments import Network, Tensors
from recurra.torch._rnn.operators import (
    dispatch_forward,
    from_operator,
    launch_backward,
    launch_forward,
    to_operator,
)

_is_transformed = torch._C._are_functorch_transforms_active
_is_any_autocast_enabled = torch._C._is_any_autocast_enabled
_is_grad_enabled = torch.is_grad_enabled
_any_requires_grad = torch._C._any_requires_grad
_get_num_threads = torch.get_num_threads


def run(network: Network, tensors: Tensors) -> Sequence[Tensor]:
    """The output, if there is one, and the final states."""
    if is_intercepted():
        return list(torch.ops.recurra.rnn(*to_operator(network, tensors), False))
    return _forward(network, tensors, False)


def is_ordinary_call() -> bool:
    """Whether nothing but reverse-mode autograd has a say in how an operation runs."""
    return not (
        is_intercepted()
        or _is_any_autocast_enabled()
        or _is_transformed()
        or forward_ad._current_level >= 0
    )


def run_ordinary(network: Network, tensors: Tensors) -> Sequence[Tensor] | None:
    """`run` for an ordinary call, or None if the kernels do not take the tensors as they are."""
    try:
        if _is_grad_enabled() and _any_requires_grad(*tensors):
            return _record(network, launch_forward, tensors)[:-1]
        return _core.rnn_forward(network, tensors, False, _get_num_threads())
    except _core.ArgumentError:
        return None


def _record(network: Network, launch: Any, tensors: Tensors) -> Sequence[Tensor]:
    """Runs forward as a node of autograd's graph. The last result is the reserve."""
    if torch.is_inference_mode_enabled():  # No graph is made there, even under `enable_grad`.
        return list(launch(network, tensors, True))
    input = tensors[0]
    if network.layout == "batch_major" and input is not None and input.is_cpu:
        # torch.nn saves a transposed copy, so models use `x += layer(x)[0]`, and features made in
        # inference mode.
        input = input.clone()
    results: Sequence[Tensor] = _Forward.apply(network, launch, input, *tensors[1:])
    return results


def _is_functionalized() -> bool:
    """Whether `torch.func.functionalize`, which has no rule for autograd Functions, is active."""
    transforms = _functorch.get_interpreter_stack() or ()
    return any(layer.key() == _functorch.TransformType.Functionalize for layer in transforms)


def _forward(network: Network, tensors: Tensors, keep_reserve: bool) -> Sequence[Tensor]:
    transformed = _is_transformed()
    if forward_ad._current_level >= 0 or (transformed and _is_functionalized()):
        if keep_reserve:
            raise NotImplementedError("recurra::rnn has no reserve in forward mode")
        return composite.checked_forward(network, tensors)

    launch = dispatch_forward if keep_reserve else launch_forward
    if transformed:
        # A wrapped tensor does not tell whether a transform further out wants its gradient.
        if not (keep_reserve or torch.is_grad_enabled()):
            detached = (None if tensor is None else tensor.detach() for tensor in tensors)
            return tuple(_TransformedForward.apply(network, False, *detached))
        results = _TransformedForward.apply(network, True, *tensors)
    elif torch.is_grad_enabled() and _any_requires_grad(*tensors):
        results = _record(network, launch, tensors)
    else:
        return launch(network, tensors, keep_reserve)
    return tuple(results if keep_reserve else results[:-1])


def _backward(
    network: Network, tensors: Tensors, reserve: Tensor, grads: Tensors, wanted: tuple[bool, ...]
) -> Sequence[Tensor]:
    """The wanted gradients only."""
    if torch.compiler.is_dynamo_compiling():
        shared = to_operator(network, tensors)
        return list(torch.ops.recurra.rnn_backward(*shared, reserve, grads, wanted))
    # `is_grads_batched` uses an older vmap, for which no rule can be written in Python.
    if forward_ad._current_level >= 0 or any(
        _functorch.is_legacy_batchedtensor(grad) for grad in grads if grad is not None
    ):
        return composite.backward(network, tensors, grads, wanted)
    if _is_transformed() or (torch.is_grad_enabled() and _any_requires_grad(*tensors, *grads)):
        return tuple(_Backward.apply(network, wanted, reserve, *tensors, *grads))
    return launch_backward(network, tensors, reserve, grads, wanted)


def _spread(gradients: Sequence[Tensor], wanted: Sequence[bool]) -> list[Tensor | None]:
    remaining = iter(gradients)
    return [next(remaining) if is_wanted else None for is_wanted in wanted]


def _save(ctx: Any, network: Network, tensors: Tensors, reserve: Tensor) -> None:
    ctx.network = network
    ctx.save_for_backward(*tensors, reserve)
    ctx.mark_non_differentiable(reserve)
    ctx.set_materialize_grads(False)


class _Forward(torch.autograd.Function):
    """Takes `ctx` in forward, which is much faster to call than `setup_context`."""

    @staticmethod
    def forward(ctx: Any, network: Network, launch: Any, *tensors: Tensor | None) -> Any:
        results = launch(network, tensors, True)
        _save(ctx, network, tensors, results[-1])
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Any:
        saved, wanted = ctx.saved_tensors, ctx.needs_input_grad[2:]
        gradients = _backward(ctx.network, saved[:-1], saved[-1], grads[:-1], wanted)
        return None, None, *_spread(gradients, wanted)


class _TransformedForward(torch.autograd.Function):
    """`_Forward` in the form that `torch.func` requires."""

    @staticmethod
    def forward(network: Network, keep_reserve: bool, *tensors: Tensor | None) -> Any:
        return tuple(launch_forward(network, tensors, keep_reserve))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        if inputs[1]:
            _save(ctx, inputs[0], inputs[2:], output[-1])

    backward = staticmethod(_Forward.backward)

    @staticmethod
    def vmap(info: Any, in_dims: Any, network: Network, keep_reserve: bool, *tensors: Any) -> Any:
        return vmap.map_operation(
            lambda arguments: _forward(network, arguments, keep_reserve),
            tensors,
            in_dims[2:],
            info.batch_size,
            argument_axes=vmap.tensor_axes(network, len(tensors)),
            result_axes=vmap.result_axes(network) + [vmap.reserve_axis(network)] * keep_reserve,
        )


class _Backward(torch.autograd.Function):
    """Takes the flat tensors, then the incoming gradients."""

    @staticmethod
    def forward(network: Network, wanted: tuple[bool, ...], reserve: Tensor, *rest: Any) -> Any:
        count = len(wanted)
        return tuple(launch_backward(network, rest[:count], reserve, rest[count:], wanted))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.network, ctx.wanted = inputs[:2]
        ctx.save_for_backward(*inputs[3:])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        count, needed = len(ctx.wanted), ctx.needs_input_grad[3:]
        gradients = composite.pull_back(
            lambda rest: composite.backward(ctx.network, rest[:count], rest[count:], ctx.wanted),
            ctx.saved_tensors,
            grads,
            needed,
        )
        return None, None, None, *_spread(gradients, needed)

    @staticmethod
    def vmap(
        info: Any, in_dims: Any, network: Network, wanted: tuple[bool, ...], *tensors: Any
    ) -> Any:
        count = len(wanted)
        axes = vmap.tensor_axes(network, count)
        return vmap.map_operation(
            lambda rest: _backward(
                network, rest[1 : 1 + count], rest[0], rest[1 + count :], wanted
            ),
            tensors,
            in_dims[2:],
            info.batch_size,
            argument_axes=[vmap.reserve_axis(network), *axes, *vmap.result_axes(network)],
            result_axes=list(compress(axes, wanted)),
        )


# Traced graphs hold the operators, which must then behave as the functions above do.
for _key in ("Autograd", "FuncTorchDynamicLayerFrontMode"):
    LIBRARY.impl("rnn", lambda *arguments: list(_forward(*from_operator(arguments))), _key)
    LIBRARY.impl(
        "rnn_backward", lambda *arguments: list(_backward(*from_operator(arguments))), _key
    )
