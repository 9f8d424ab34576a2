"""Converts the weights of recurrent layers between systems.

Every `from_*` gives a `Weights`, in PyTorch's layout, and every `to_*` takes one. Arrays may be
NumPy's or JAX's, tracers included. What a system cannot hold is refused by name.
"""

from recurra.weights._flat import flat_size, from_flat, to_flat
from recurra.weights._flax import from_flax, to_flax
from recurra.weights._gates import reorder_gates
from recurra.weights._keras import from_keras, to_keras
from recurra.weights._network import (
    Activation,
    Architecture,
    Entry,
    Weights,
    join_directions,
    join_layers,
)
from recurra.weights._onnx import OnnxNode, from_onnx, to_onnx
from recurra.weights._torch import from_torch, to_torch

__all__ = [
    "Activation",
    "Architecture",
    "Entry",
    "OnnxNode",
    "Weights",
    "flat_size",
    "from_flat",
    "from_flax",
    "from_keras",
    "from_onnx",
    "from_torch",
    "join_directions",
    "join_layers",
    "reorder_gates",
    "to_flat",
    "to_flax",
    "to_keras",
    "to_onnx",
    "to_torch",
]
