"""Drop-in replacements for the recurrent modules of `torch.nn`."""

from recurra._core import ArgumentError, ArgumentTypeError, empty_cache
from recurra.torch._accelerate import accelerate
from recurra.torch._cells import GRUCell, LSTMCell, RNNCell
from recurra.torch._layers import GRU, LSTM, RNN

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "ArgumentError",
    "ArgumentTypeError",
    "GRUCell",
    "LSTMCell",
    "RNNCell",
    "accelerate",
    "empty_cache",
]
