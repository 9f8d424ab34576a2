"""Drop-in replacements for the recurrent modules of `torch.nn`, and the transducer."""

from recurra._core import ArgumentError, ArgumentTypeError, empty_cache
from recurra.torch._accelerate import accelerate
from recurra.torch._cells import GRUCell, LSTMCell, RNNCell
from recurra.torch._layers import GRU, LSTM, RNN
from recurra.torch._transducer.apex import TransducerJoint, TransducerLoss
from recurra.torch._transducer.decoding import Decoded, DecoderState, rnnt_greedy_decode
from recurra.torch._transducer.losses import joint_rnnt_loss, rnnt_loss

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "ArgumentError",
    "ArgumentTypeError",
    "Decoded",
    "DecoderState",
    "GRUCell",
    "LSTMCell",
    "RNNCell",
    "TransducerJoint",
    "TransducerLoss",
    "accelerate",
    "empty_cache",
    "joint_rnnt_loss",
    "rnnt_greedy_decode",
    "rnnt_loss",
]
