"""What every operation needs to run either directly or through PyTorch's dispatcher.

The dispatcher costs more than a small kernel, so eager calls go straight to `_core`. They take the
registered operator when `is_intercepted()`, or when `_core` raises `UnreadableTensorError`.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from recurra import _core

# By their values of `recurra_dtype`.
_DTYPES = dict(
    enumerate(
        (
            torch.float32,
            torch.float64,
            torch.float16,
            torch.bfloat16,
            torch.int32,
            torch.int64,
            torch.bool,
        ),
        start=1,
    )
)


def empty_on_gpu(shape: list[int], dtype: int, index: int) -> Tensor:
    return torch.empty(shape, dtype=_DTYPES[dtype], device=torch.device("cuda", index))


_core.use_torch(Tensor, torch.nn.Parameter, empty_on_gpu)

LIBRARY = torch.library.Library("recurra", "FRAGMENT")

# Meta tensors need no kernel: they get each operator's shape rule. ROCm's are "cuda" too.
BACKEND_DEVICES = ("cpu", "cuda", "meta")

_is_dynamo_compiling = torch.compiler.is_dynamo_compiling
_count_dispatch_modes = torch._C._len_torch_dispatch_stack
_has_function_mode = torch._C._is_torch_function_mode_enabled
_is_jit_tracing = torch._C._is_tracing


def is_intercepted() -> bool:
    """Whether a tracer or a mode expects to see every operator."""
    return (
        _is_dynamo_compiling()
        or _count_dispatch_modes() > 0
        or _has_function_mode()
        or _is_jit_tracing()
    )


def plain(tensor: Tensor | None) -> Tensor | None:
    """A dispatched kernel's argument as `_core` reads it: of no subclass, and not negated."""
    if tensor is None:
        return None
    if type(tensor) not in (Tensor, torch.nn.Parameter):
        tensor = Tensor.as_subclass(tensor, Tensor)
    return tensor.resolve_neg() if tensor.is_neg() else tensor


def stand_ins(tensors: Sequence[Tensor | None]) -> list[Tensor | None] | None:
    """Real one-element tensors of the same shapes and types, for the C validator to look at.

    A symbolic size gives its example value, which adds no guard. If a size has none, the result is
    None, and the checks wait until the operator runs.
    """
    results: list[Tensor | None] = []
    for tensor in tensors:
        if tensor is None:
            results.append(None)
            continue
        shape = [
            size.node.hint if isinstance(size, torch.SymInt) else size for size in tensor.shape
        ]
        if None in shape:
            return None
        with _disable_current_modes(), torch._C._DisableFuncTorch():
            strides = [0] * len(shape)
            results.append(torch.empty_strided(shape, strides, dtype=tensor.dtype, device="cpu"))
    return results


def compute_type(dtype: torch.dtype) -> torch.dtype:
    """The type in which the kernels keep sums and states."""
    return torch.float64 if dtype == torch.float64 else torch.float32
