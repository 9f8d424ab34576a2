"""From what callers pass to what the transducer's operators take."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from recurra import _core
from recurra.torch._layers import _as_lengths, _draw_seeds

Integers = Tensor | Sequence[int]


def require_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise _core.ArgumentTypeError(
            f"{name} is a {type(value).__name__}; expected a torch.Tensor"
        )


def integers(values: Integers, beside: Tensor) -> Tensor:
    """Lengths and labels may be lists or arrays, and may stay on the CPU."""
    return _as_lengths(values, beside)


def count(value: int | Tensor) -> Any:
    """apex's callers pass sizes as 0-d tensors."""
    return value.item() if isinstance(value, Tensor) else value


def activation_name(activation: str | None) -> str:
    if not isinstance(activation, str | None):
        raise _core.ArgumentTypeError(
            f"activation is a {type(activation).__name__}; expected 'relu', 'tanh' or 'none'"
        )
    return "none" if activation is None else activation


def dropout_seeds(probability: float, encoded: Tensor) -> Tensor | None:
    return _draw_seeds(encoded.shape[0], encoded) if probability and encoded.dim() else None


def is_autocast(tensor: Tensor) -> bool:
    return not tensor.is_meta and torch.is_autocast_enabled(tensor.device.type)
