"""A kernel of `_core` as a PyTorch operator, under autograd, tracing and `torch.func`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from recurra import _core
from recurra.torch._dispatch import LIBRARY, is_intercepted, plain
from recurra.torch._rnn.arguments import Tensors
from recurra.torch._rnn.vmap import Axis, map_operation

Options = tuple[Any, ...]


@dataclass
class Operator:
    """Takes tensors, any of which may be None, and then options. Gives a list of tensors."""

    name: str
    tensor_names: Sequence[str]
    option_schema: str
    kernel: Callable[[Tensors, Options, int], list[Tensor]]
    shapes: Callable[[Tensors, Options], list[Tensor]]
    batch_axes: Callable[[Tensors, Options], tuple[Sequence[Axis], Sequence[Axis]]]
    """Those of the tensors and of the results, for vmap."""
    backward: Callable[[Tensors, Options, Tensor, Sequence[bool]], Tensors] | None = None
    """From the saved tensors and the first result's gradient, the gradient of each tensor."""
    saves_reserve: bool = False
    """The second result is saved after the tensors."""

    def __post_init__(self) -> None:
        tensors = ", ".join(f"Tensor? {name}" for name in self.tensor_names)
        schema = f"{self.name}({tensors}, {self.option_schema}) -> Tensor[]"
        LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
        self.op = getattr(torch.ops.recurra, self.name).default
        # One kernel takes every device, so that `_core` can refuse them by name.
        LIBRARY.impl(self.name, self._on_arguments(self._run_plain), "CompositeExplicitAutograd")
        torch.library.register_fake(self.op, self._on_arguments(self.shapes), lib=LIBRARY)
        for key in ("Autograd", "FuncTorchDynamicLayerFrontMode"):
            LIBRARY.impl(self.name, self._on_arguments(self.differentiate), key)

    def __call__(self, tensors: Tensors, options: Options) -> list[Tensor]:
        if is_intercepted():
            return list(self.op(*tensors, *options))
        return self.differentiate(tensors, options)

    def differentiate(self, tensors: Tensors, options: Options) -> list[Tensor]:
        if torch._C._are_functorch_transforms_active():
            return list(_Transformed.apply(self, options, *tensors))
        return list(_Function.apply(self, options, *tensors))

    def launch(self, tensors: Tensors, options: Options) -> tuple[Tensor, ...]:
        if not is_intercepted():
            try:
                return tuple(self.kernel(tensors, options, torch.get_num_threads()))
            except _core.UnreadableTensorError:
                pass
        with torch._C._AutoDispatchBelowAutograd():
            return tuple(self.op(*tensors, *options))

    def _run_plain(self, tensors: Tensors, options: Options) -> list[Tensor]:
        return self.kernel(tuple(map(plain, tensors)), options, torch.get_num_threads())

    def _on_arguments(self, function: Callable[[Tensors, Options], Any]) -> Callable[..., Any]:
        count = len(self.tensor_names)
        return lambda *arguments: function(arguments[:count], arguments[count:])


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.operator, ctx.options, *tensors = inputs
    if ctx.operator.backward:
        ctx.save_for_backward(*tensors, *output[1 : 1 + ctx.operator.saves_reserve])
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)


class _Function(torch.autograd.Function):
    """Takes `ctx` in forward, which is quicker than `setup_context`."""

    @staticmethod
    def forward(ctx: Any, operator: Operator, options: Options, *tensors: Tensor | None) -> Any:
        results = operator.launch(tensors, options)
        _save(ctx, (operator, options, *tensors), results)
        return results

    @staticmethod
    def backward(ctx: Any, grad: Tensor | None, *_: Tensor | None) -> Any:
        if ctx.operator.backward is None:
            raise NotImplementedError("the transducer's joint and losses have no second derivative")
        if grad is None:
            return (None,) * len(ctx.needs_input_grad)
        wanted = ctx.needs_input_grad[2:]
        return None, None, *ctx.operator.backward(ctx.saved_tensors, ctx.options, grad, wanted)


class _Transformed(torch.autograd.Function):
    """`_Function` in the form that `torch.func` requires."""

    @staticmethod
    def forward(operator: Operator, options: Options, *tensors: Tensor | None) -> Any:
        return operator.launch(tensors, options)

    setup_context = staticmethod(_save)
    backward = staticmethod(_Function.backward)

    @staticmethod
    def vmap(info: Any, in_dims: Any, operator: Operator, options: Options, *tensors: Any) -> Any:
        argument_axes, result_axes = operator.batch_axes(tensors, options)
        return map_operation(
            lambda arguments: operator.differentiate(arguments, options),
            tensors,
            in_dims[2:],
            info.batch_size,
            argument_axes=argument_axes,
            result_axes=result_axes,
        )
