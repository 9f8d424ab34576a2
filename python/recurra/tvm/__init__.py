"""Recurrent layers in TVM's Relax, each as one call to Recurra's kernels.

Importing this module registers the function `recurra.rnn`, which compiled libraries look up when
they run. That needs no PyTorch.
"""

import ctypes
from pathlib import Path
from typing import Any

import tvm_ffi  # noqa: F401 - It loads the runtime that our library registers with.

from recurra import _core

__all__ = ["LIBRARY_PATH", "from_exported_program"]

LIBRARY_PATH = Path(_core.__file__).with_name("librecurra_tvm.so")
"""A program without Python loads this before it runs a compiled module."""

if not LIBRARY_PATH.exists():
    raise ImportError("Recurra was built without apache-tvm-ffi; install it and build again")
ctypes.CDLL(str(LIBRARY_PATH))


def from_exported_program(program: Any, **options: Any) -> Any:
    """TVM's function of this name, with each recurrent layer as one call and nothing unrolled.

    Args:
        program: What `torch.export.export` made of a model with torch.nn's or Recurra's layers.
        options: TVM's own, such as `keep_params_as_input` and `custom_convert_map`.

    Returns:
        A Relax `IRModule`, for a CPU target.
    """
    from recurra.tvm._importer import import_program

    return import_program(program, **options)
