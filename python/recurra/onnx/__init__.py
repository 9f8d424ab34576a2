"""The RNN, GRU and LSTM nodes of an ONNX file, as frozen models. Needs the `onnx` package."""

from recurra.onnx._load import load
from recurra.onnx._model import OnnxModel

__all__ = ["OnnxModel", "load"]
