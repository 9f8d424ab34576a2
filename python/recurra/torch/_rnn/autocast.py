"""The types in which the recurrent operation runs under `torch.autocast`."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from recurra.torch._rnn.arguments import INPUT_COUNT, Network, Tensors

_ELIGIBLE = (torch.float32, torch.float16, torch.bfloat16)


def call(
    operation: Callable[[Network, Tensors], Sequence[Tensor]], network: Network, tensors: Tensors
) -> Sequence[Tensor]:
    """The output takes autocast's type. States keep theirs if that is float32 or autocast's."""
    input, h_0, c_0 = tensors[:3]
    assert input is not None
    device = input.device.type
    if input.is_meta or not torch.is_autocast_enabled(device):
        return operation(network, tensors)
    narrow = torch.get_autocast_dtype(device)
    weights = tensors[INPUT_COUNT:]
    # The CPU's kernels multiply in float32 anyway, and a loop over steps would otherwise make a
    # narrow copy of the weights at each step and save it for backward.
    stays_wide = input.is_cpu and any(
        isinstance(weight, Tensor) and weight.dtype == torch.float32 for weight in weights
    )
    working = torch.float32 if stays_wide else narrow

    def cast(tensor: Tensor | None, dtype: torch.dtype) -> Tensor | None:
        if isinstance(tensor, Tensor) and tensor.dtype in _ELIGIBLE and tensor.dtype != working:
            return tensor.to(dtype)
        return tensor

    if not input.is_cpu:
        weights = tuple(map(_cached_copy, weights))
    results = operation(
        network,
        (
            cast(input, working),
            cast(h_0, torch.float32),
            cast(c_0, torch.float32),
            *tensors[3:INPUT_COUNT],
            *[cast(weight, working) for weight in weights],
        ),
    )
    if not stays_wide:
        return results
    initial = (h_0, c_0) if network.layout == "step" else (None, h_0, c_0)
    return [
        result.to(narrow) if state is None or state.dtype == narrow else result
        for result, state in zip(results, initial, strict=False)
    ]


def _cached_copy(weight: Tensor | None) -> Tensor | None:
    """Autocast's own copy, which a loop's steps share. It casts for einsum, which only views."""
    return torch.einsum("...", weight) if isinstance(weight, Tensor) else weight
