"""Gates as blocks of an array's first axis, in the orders that the C library's table gives."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from recurra import _core

Array = Any
"""NumPy's, JAX's or PyTorch's, a tracer included."""


def namespace(*arrays: Array) -> Any:
    """`torch` or `jax.numpy` if any of the arrays is theirs, or else NumPy."""
    for array in arrays:
        if hasattr(array, "new_zeros"):
            return sys.modules["torch"]
        if not isinstance(array, np.ndarray) and hasattr(array, "__array_namespace__"):
            return array.__array_namespace__()
    return np


def concatenate(arrays: Sequence[Array], axis: int = 0) -> Array:
    return namespace(*arrays).concatenate(arrays, axis)


def split_gates(array: Array, letters: str) -> dict[str, Array]:
    size, rest = divmod(array.shape[0], len(letters))
    if rest:
        raise _core.ArgumentError(
            f"an array of shape {list(array.shape)} does not split into {len(letters)} gates"
        )
    return {gate: array[i * size : (i + 1) * size] for i, gate in enumerate(letters)}


def reorder(array: Array, source: str, target: str) -> Array:
    """From one string of gate letters to another."""
    if array is None or source == target:
        return array
    gates = split_gates(array, source)
    return concatenate([gates[gate] for gate in target])


def reorder_gates(array: Array, cell: str, source: str, target: str) -> Array:
    """Moves the gates along the first axis from one system's order to another's.

    The systems are "torch", "cudnn", "jax", "miopen", "onnx", "keras" and "flax".
    """
    return reorder(array, _core.gate_order(source, cell), _core.gate_order(target, cell))
