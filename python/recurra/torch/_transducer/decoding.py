"""Greedy decoding."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm

from recurra import _core
from recurra.torch._dispatch import plain
from recurra.torch._rnn.arguments import WEIGHT_NAMES, Network
from recurra.torch._transducer.arguments import (
    Integers,
    activation_name,
    integers,
    is_autocast,
    require_tensor,
)


class DecoderState(NamedTuple):
    """Where each utterance stands after its latest token. In float32, or float64 for float64."""

    predicted: Tensor
    """(B, J): the predictor's output."""
    h: Tensor | None = None
    """(layers, B, hidden), with recurrent layers."""
    c: Tensor | None = None
    """(layers, B, hidden), with an LSTM."""


class Decoded(NamedTuple):
    tokens: Tensor
    """(B, the most tokens), int64, with -1 past each utterance's own."""
    frames: Tensor
    """Like `tokens`: the frame of this call's `encoded` at which each was emitted."""
    lengths: Tensor
    """(B,): the number of tokens."""
    state: DecoderState

    def tolist(self) -> list[list[int]]:
        """Each utterance's tokens."""
        pairs = zip(self.tokens.tolist(), self.lengths.tolist(), strict=True)
        return [row[:length] for row, length in pairs]


def rnnt_greedy_decode(
    encoded: Tensor,
    encoded_lengths: Integers | None,
    embedding: nn.Embedding | Tensor,
    rnn: nn.RNNBase | nn.RNNCellBase | None,
    weight: Tensor,
    bias: Tensor | None,
    *,
    blank: int,
    projection: nn.Linear | None = None,
    activation: str | None = "relu",
    max_symbols_per_frame: int = 10,
    start_token: int | None = None,
    state: DecoderState | None = None,
) -> Decoded:
    """Decodes a batch greedily, with the joint of `joint_rnnt_loss`.

    The predictor is `projection(rnn(embedding(token)))`. Its dropout does not act.

    Args:
        encoded: (B, T, J).
        encoded_lengths: (B,), each from 0 to T; None for all T.
        embedding: The module, or its table.
        rnn: A one-way LSTM, GRU or RNN, or one of their cells, of ours or of `torch.nn`. None if
            the predictor sees only the latest token.
        weight, bias, blank, activation: As in `joint_rnnt_loss`.
        projection: None if the predictor is J wide already.
        max_symbols_per_frame: After so many tokens, a frame is left without waiting for a blank.
        start_token: What the predictor takes first: by default the blank, or -1 for a row of zeros.
        state: The state that decoding the previous chunk of the same utterances gave.
    """
    require_tensor("encoded", encoded)
    require_tensor("weight", weight)
    if is_autocast(encoded):
        encoded = encoded.to(weight.dtype)
    network, rnn_weights = _read_rnn(rnn)
    if start_token is None:
        start_token = blank + len(weight) if isinstance(blank, int) and blank < 0 else blank
    tensors = (
        encoded,
        None if encoded_lengths is None else integers(encoded_lengths, encoded),
        _read_embedding(embedding),
        *_read_projection(projection),
        weight,
        bias,
        *(DecoderState(*state) if state is not None else [None] * len(DecoderState._fields)),
        *rnn_weights,
    )
    options = (activation_name(activation), blank, max_symbols_per_frame, start_token, network)
    tokens, frames, lengths, *fields = _decode(tensors, options)
    counts = lengths.tolist()
    if -1 in counts:  # A GPU finds this only as it runs.
        raise _core.ArgumentError(
            f"utterance {counts.index(-1)} has a frame length outside 0 to {encoded.shape[1]}"
        )
    past_end = torch.arange(max(counts, default=0), device=lengths.device) >= lengths.unsqueeze(1)
    tokens, frames = (
        each[:, : past_end.shape[1]].masked_fill(past_end, -1) for each in (tokens, frames)
    )
    return Decoded(tokens, frames, lengths, DecoderState(*fields))


def _decode(tensors: tuple[Any, ...], options: tuple[Any, ...]) -> list[Tensor]:
    if torch.compiler.is_dynamo_compiling():  # The length of the result depends on the data.
        return list(torch.compiler.disable(_decode)(tensors, options))
    tensors = tuple(plain(each) if isinstance(each, Tensor) else each for each in tensors)
    return _core.greedy_decode(tensors, options, torch.get_num_threads())


def _read_weights(module: nn.Module, names: list[str]) -> list[Tensor | None]:
    """Pruning and the older norms renew a weight only in a hook before the module's own call."""
    for hook in module._forward_pre_hooks.values():
        if isinstance(hook, BasePruningMethod | WeightNorm | SpectralNorm):
            hook(module, ())
    return [getattr(module, name, None) for name in names]


def _read_embedding(embedding: nn.Embedding | Tensor) -> Tensor | None:
    if not isinstance(embedding, nn.Embedding):
        return embedding
    if embedding.max_norm is None and type(embedding).forward is nn.Embedding.forward:
        return _read_weights(embedding, ["weight"])[0]
    tokens = torch.arange(embedding.num_embeddings, device=embedding.weight.device)
    table: Tensor = embedding(tokens)
    return table


def _read_projection(projection: nn.Linear | None) -> list[Tensor | None]:
    if projection is None:
        return [None, None]
    if not isinstance(projection, nn.Linear):
        raise _core.ArgumentTypeError(
            f"projection is a {type(projection).__name__}; expected a torch.nn.Linear or None"
        )
    if type(projection).forward is not nn.Linear.forward:
        raise _core.ArgumentTypeError(
            f"projection is a {type(projection).__name__}, whose own forward cannot be run here; "
            "give a plain torch.nn.Linear with the weights that it computes"
        )
    return _read_weights(projection, ["weight", "bias"])


def _read_rnn(rnn: Any) -> tuple[Network | None, list[Tensor | None]]:
    if rnn is None:
        return None, []
    if isinstance(rnn, nn.LSTM | nn.LSTMCell):
        cell = "lstm"
    elif isinstance(rnn, nn.GRU | nn.GRUCell):
        cell = "gru"
    elif isinstance(rnn, nn.RNN | nn.RNNCell):
        cell = rnn.nonlinearity
    else:
        raise _core.ArgumentTypeError(
            f"rnn is a {type(rnn).__name__}; expected an LSTM, GRU or RNN, a cell of one, or None"
        )
    is_stack = isinstance(rnn, nn.RNNBase)
    suffixes = [f"_l{layer}" for layer in range(rnn.num_layers)] if is_stack else [""]
    cell_min, cell_max = getattr(rnn, "cell_clamp", None) or (0.0, 0.0)
    network = Network(
        cell=cell,
        input_size=rnn.input_size,
        hidden_size=rnn.hidden_size,
        num_layers=len(suffixes),
        bidirectional=is_stack and bool(rnn.bidirectional),
        proj_size=rnn.proj_size if is_stack else 0,
        skip_input=getattr(rnn, "skip_input", False),
        cell_min=cell_min,
        cell_max=cell_max,
        dropout=0.0,
        layout="time_major",
    )
    return network, _read_weights(rnn, [name + end for end in suffixes for name in WEIGHT_NAMES])
