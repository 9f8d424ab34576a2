"""Fast recurrent-network kernels.

`freeze` prepares a layer for inference on NumPy arrays. The submodules `torch`, `jax`, `onnx`,
`tvm` and `weights` load when first used, so that none needs the others' frameworks.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from recurra.frozen import FrozenModel, Stream, freeze

__all__ = ["FrozenModel", "Stream", "freeze"]


def __getattr__(name: str) -> Any:
    if name in __all__:
        globals()[name] = getattr(importlib.import_module("recurra.frozen"), name)
        return globals()[name]
    if name in ("torch", "jax", "onnx", "tvm", "weights"):
        return importlib.import_module(f"recurra.{name}")
    raise AttributeError(f"module 'recurra' has no attribute {name!r}")
