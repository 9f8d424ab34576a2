"""The loss of stored logits, and the fused loss that never stores them."""

from typing import Any

import torch
from torch import Tensor

from recurra import _core
from recurra.torch._transducer import operators
from recurra.torch._transducer.arguments import (
    Integers,
    activation_name,
    dropout_seeds,
    integers,
    is_autocast,
    require_tensor,
)
from recurra.torch._transducer.operators import LossOptions, LossTensors


def rnnt_loss(
    logits: Tensor,
    targets: Tensor,
    logit_lengths: Integers,
    target_lengths: Integers,
    blank: int = -1,
    clamp: float = -1,
    reduction: str = "mean",
    fused_log_softmax: bool = True,
    *,
    fastemit_lambda: float = 0.0,
) -> Tensor:
    """`torchaudio.functional.rnnt_loss`, with FastEmit.

    Args:
        logits: (B, T, U + 1, V). Nothing past an utterance's lengths is read.
        targets: (B, U), int32 or int64.
        logit_lengths: (B,), each from 1 to T.
        target_lengths: (B,), each from 0 to U.
        blank: Its index in the vocabulary; a negative one counts from the end.
        clamp: If positive, bounds each element of an utterance's gradient.
        reduction: "mean" or "sum" over the utterances, or "none".
        fused_log_softmax: False if `logits` are log-probabilities already.
        fastemit_lambda: The gradient through label emissions grows by 1 + this, which teaches a
            streaming model to emit sooner. The loss itself does not change.

    Returns:
        The loss in the type of `logits`; under autocast, in at least float32.
    """
    require_tensor("logits", logits)
    options = LossOptions(
        normalized=not fused_log_softmax,
        clamp=float(clamp),
        blank=blank,
        fastemit_lambda=float(fastemit_lambda),
    )
    labelling = (targets, logit_lengths, target_lengths)
    return compute_loss(LossTensors(logits=logits), labelling, options, reduction)[0]


def joint_rnnt_loss(
    encoded: Tensor,
    predicted: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    targets: Tensor,
    encoded_lengths: Integers,
    target_lengths: Integers,
    *,
    blank: int,
    activation: str | None = "relu",
    dropout: float = 0.0,
    fastemit_lambda: float = 0.0,
    reduction: str = "mean",
) -> Tensor:
    """`rnnt_loss` of `linear(dropout(activation(encoded + predicted)), weight, bias)`.

    The logits are never stored. Under autocast the tensors take its type, as in `linear`.

    Args:
        encoded: (B, T, J).
        predicted: (B, U + 1, J): the predictor's output before each label, and after the last.
        weight: (V, J).
        bias: (V,), or None.
        activation: "relu", "tanh", or "none" or None.
        dropout: The probability of dropping an element of the joint. Pass 0 to evaluate.

    The other arguments and the result are those of `rnnt_loss`.
    """
    require_tensor("encoded", encoded)
    tensors: list[Any] = [encoded, predicted, weight, bias]
    if is_autocast(encoded):
        narrow = torch.get_autocast_dtype(encoded.device.type)
        tensors = [each.to(narrow) if _autocast_narrows(each) else each for each in tensors]
    joint = LossTensors(
        encoded=tensors[0],
        predicted=tensors[1],
        dropout_seeds=dropout_seeds(dropout, encoded),
        weight=tensors[2],
        bias=tensors[3],
    )
    options = LossOptions(
        activation=activation_name(activation),
        dropout=float(dropout),
        blank=blank,
        fastemit_lambda=float(fastemit_lambda),
    )
    return compute_loss(joint, (targets, encoded_lengths, target_lengths), options, reduction)[0]


def compute_loss(
    source: LossTensors, labelling: tuple[Integers, ...], options: LossOptions, reduction: str
) -> list[Tensor]:
    """The reduced loss, then any alpha and beta. `labelling` is the targets and both lengths."""
    if reduction not in ("none", "mean", "sum"):
        raise _core.ArgumentError(f"reduction is {reduction!r}; expected 'none', 'mean' or 'sum'")
    leader = source.encoded if source.logits is None else source.logits
    assert leader is not None
    tensors = (*source[: -len(labelling)], *[integers(each, leader) for each in labelling])
    losses, _, *lattice = operators.loss(tensors, tuple(options))
    if reduction != "none":
        losses = losses.mean() if reduction == "mean" else losses.sum()
    return [losses if is_autocast(leader) else losses.to(leader.dtype), *lattice]


def _autocast_narrows(tensor: object) -> bool:
    return (
        isinstance(tensor, Tensor) and tensor.is_floating_point() and tensor.dtype != torch.float64
    )
