"""Recurrent layers and transducer losses for JAX. Flax modules are in `recurra.jax.nnx`."""

from recurra.jax import _derivatives, _lowering  # noqa: F401  They register the primitive's rules.
from recurra.jax._flat import (
    get_num_params,
    get_num_params_in_lstm,
    gru,
    init_lstm_weight,
    init_weight,
    lstm,
    rnn,
    swap_lstm_gates,
    unpack_lstm_weights,
    unpack_weights,
)
from recurra.jax._params import apply, init_params
from recurra.jax._transducer import joint_rnnt_loss, rnnt_loss

__all__ = [
    "apply",
    "get_num_params",
    "get_num_params_in_lstm",
    "gru",
    "init_lstm_weight",
    "init_params",
    "init_weight",
    "joint_rnnt_loss",
    "lstm",
    "rnn",
    "rnnt_loss",
    "swap_lstm_gates",
    "unpack_lstm_weights",
    "unpack_weights",
]
