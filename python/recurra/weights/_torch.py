"""PyTorch's modules and state dicts. Nothing here imports PyTorch."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from recurra import _core
from recurra.weights._gates import Array
from recurra.weights._network import Architecture, Entry, Weights

_KINDS = Entry._fields[:5]
_NAME = re.compile(rf"({'|'.join(_KINDS)})(?:_l(\d+)(_reverse)?)?")
_CELLS_BY_GATES = {4: "lstm", 3: "gru"}


def from_torch(source: Any, *, prefix: str = "", nonlinearity: str | None = None) -> Weights:
    """Reads a recurrent layer or cell, torch.nn's or Recurra's, or a state dict that holds one.

    Args:
        source: The module, or a mapping to tensors or arrays.
        prefix: In a mapping, what comes before the layer's own names, such as "encoder.lstm.".
        nonlinearity: "tanh" or "relu". The state dict of a plain RNN does not record it.
    """
    if isinstance(source, Mapping):
        return _from_mapping(source, prefix, nonlinearity)
    if not _is_recurrent(source):
        inside = [name for name, part in source.named_modules() if _is_recurrent(part)]
        hint = f"; it holds such modules at {', '.join(inside)}" if inside else ""
        raise _core.ArgumentTypeError(
            f"a {type(source).__name__} is not a recurrent layer or cell{hint}"
        )
    # Pruning and the older weight norm refresh their weights only in a hook before forward.
    for hook in source._forward_pre_hooks.values():
        if _derives_from(hook, "torch.nn.utils"):
            hook(source, None)
    names = getattr(source, "_flat_weights_names", _KINDS[:4])
    tensors = {name: tensor for name in names if (tensor := getattr(source, name)) is not None}
    weights = _from_mapping(tensors, "", getattr(source, "nonlinearity", None), source.input_size)
    cell_min, cell_max = getattr(source, "cell_clamp", None) or (0.0, 0.0)
    return replace(
        weights,
        architecture=replace(weights.architecture, cell_min=cell_min, cell_max=cell_max),
        batch_first=bool(getattr(source, "batch_first", False)),
    )


def to_torch(weights: Weights) -> dict[str, Array]:
    """The state dict of `torch.nn`'s or Recurra's layer, as arrays."""
    options = ("num_layers", "bidirectional", "projection_size", "skip_input")
    weights.architecture.require_only("PyTorch", *options, "cell_min", "cell_max")
    state, has_bias = {}, weights.has_bias()
    for layer, direction, entry in weights.located():
        arrays = entry.with_both_biases() if has_bias else entry
        for kind, array in zip(_KINDS, arrays, strict=False):
            if array is not None:
                state[f"{kind}_l{layer}{'_reverse' if direction else ''}"] = array
    return state


def _derives_from(value: object, package: str) -> bool:
    return any(base.__module__.startswith(package) for base in type(value).__mro__)


def _is_recurrent(module: Any) -> bool:
    return _derives_from(module, "torch.nn.modules.rnn")


def _from_mapping(
    state: Mapping[str, Any], prefix: str, nonlinearity: str | None, input_size: int | None = None
) -> Weights:
    found: dict[tuple[int, int], dict[str, Array]] = {}
    for key, tensor in state.items():
        if not key.startswith(prefix):
            continue
        name = key.removeprefix(prefix)
        if match := _NAME.fullmatch(name):
            place = int(match[2] or 0), 1 if match[3] else 0
            found.setdefault(place, {})[match[1]] = _as_array(tensor)
        elif _NAME.match(name.removeprefix("parametrizations.")):
            raise _core.ArgumentError(f"{key} is pruned or normalised; pass the module instead")
    first = found.get((0, 0), {})
    if "weight_hh" not in first or first["weight_hh"].ndim != 2:
        prefixes = {key.partition("weight_hh")[0] for key in state if "weight_hh" in key}
        raise _core.ArgumentError(
            f"there is no matrix {prefix}weight_hh_l0 or {prefix}weight_hh; the prefixes of such "
            f"names are {sorted(prefixes)}"
        )
    rows, state_size = first["weight_hh"].shape
    hidden_size = first["weight_hr"].shape[-1] if "weight_hr" in first else state_size
    cell = _CELLS_BY_GATES.get(rows // max(hidden_size, 1), nonlinearity)
    if cell is None:
        raise _core.ArgumentError(
            f"weight_hh is {[rows, state_size]}, which is no LSTM's or GRU's; for an RNN, give "
            "nonlinearity='tanh' or 'relu' to recurra.weights.from_torch"
        )
    architecture = Architecture(
        cell,
        first["weight_ih"].shape[-1] if "weight_ih" in first else input_size or hidden_size,
        hidden_size,
        num_layers=max(found)[0] + 1,
        direction="bidirectional" if any(reverse for _, reverse in found) else "forward",
        projection_size=state_size if "weight_hr" in first else 0,
        skip_input="weight_ih" not in first and input_size is not None,
    )
    return Weights(architecture, [Entry(*map(found[place].get, _KINDS)) for place in sorted(found)])


def _as_array(tensor: Any) -> Array:
    if not hasattr(tensor, "detach"):
        return tensor
    if str(tensor.dtype) == "torch.bfloat16":  # NumPy has no such type.
        tensor = tensor.float()
    return np.asarray(tensor.numpy(force=True))
