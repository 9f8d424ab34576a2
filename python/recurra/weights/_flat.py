"""The flat buffers of cuDNN and `jax.experimental.rnn`, and of MIOpen."""

import math

from recurra import _core
from recurra.weights._gates import Array, concatenate
from recurra.weights._network import Architecture, Entry, Weights

_OPTIONS = ("num_layers", "bidirectional", "projection_size", "skip_input", "cell_min", "cell_max")


def flat_size(architecture: Architecture, system: str = "cudnn", *, bias: bool = True) -> int:
    return _core.flat_offsets(architecture, system, bias)[1]


def from_flat(
    flat: Array, architecture: Architecture, system: str = "cudnn", *, bias: bool = True
) -> Weights:
    """Cuts a buffer of "cudnn", "jax" or "miopen". NumPy's pieces are views where gates allow."""
    architecture.require_only(system, *_OPTIONS)
    offsets, size = _core.flat_offsets(architecture, system, bias)
    if tuple(flat.shape) != (size,):
        raise _core.ArgumentError(f"the flat weights are {list(flat.shape)}; expected [{size}]")
    entries = []
    for index, starts in enumerate(offsets):
        shapes = architecture.shapes(index // architecture.directions)
        arrays = (
            None if start < 0 else flat[start : start + math.prod(shape)].reshape(shape)
            for start, shape in zip(starts, shapes, strict=False)
        )
        entries.append(Entry(*arrays).reordered(architecture.cell, system, "torch"))
    return Weights(architecture, entries, batch_first=system == "jax")


def to_flat(weights: Weights, system: str = "cudnn") -> Array:
    """The buffer of "cudnn", "jax" or "miopen". JAX's always has biases, zero if need be."""
    architecture = weights.architecture
    architecture.require_only(system, *_OPTIONS)
    offsets, _ = _core.flat_offsets(architecture, system, system == "jax" or weights.has_bias())
    pieces = []
    for starts, entry in zip(offsets, weights.entries, strict=True):
        arrays = entry.with_both_biases().reordered(architecture.cell, "torch", system)
        pieces += [piece for piece in zip(starts, arrays, strict=False) if piece[0] >= 0]
    pieces.sort(key=lambda piece: piece[0])
    return concatenate([array.reshape(-1) for _, array in pieces])
