"""The transducer loss of stored logits, and the fused loss that never stores them."""

import operator
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
from jax import Array, lax

from recurra.jax._operation import (
    Input,
    Operation,
    Output,
    allows_tf32,
    as_counts,
    compute_type,
    dropout_seeds,
)

_FIRST_INPUT = 2  # After the reserve and the losses.
Counts = Array | Sequence[int]


class _Source(NamedTuple):
    """The logits, or what gives them."""

    logits: Array | None = None
    encoded: Array | None = None
    predicted: Array | None = None
    weight: Array | None = None
    bias: Array | None = None


class _Options(NamedTuple):
    blank: int
    fastemit_lambda: float
    normalized: int = 0
    clamp: float = -1.0
    activation: str = "none"
    dropout: float = 0.0
    allow_tf32: int = 0


@partial(jax.jit, static_argnums=(0, 1))
def _loss(
    options: _Options, reduction: str, source: _Source, labelling: list[Array], key: Array | None
) -> Array:
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"reduction is {reduction!r}; expected 'none', 'mean' or 'sum'")
    source = jax.tree.map(jax.numpy.asarray, source)
    leader_name = "encoded" if source.logits is None else "logits"
    leader = getattr(source, leader_name)
    if leader is None:
        raise TypeError("the first argument is None; expected an array")
    lengths_name = "encoded_lengths" if source.logits is None else "logit_lengths"
    seeds = dropout_seeds(key, options.dropout, leader.shape[0] if leader.ndim else 0)
    inputs = [
        *map(Input, source._fields, source, (0, 0, 0, None, None)),
        Input("dropout_seeds", seeds, 0),
        *map(Input, ("targets", lengths_name, "target_lengths"), labelling, (0, 0, 0)),
    ]
    operation = Operation("rnnt", options._asdict(), inputs, _FIRST_INPUT)
    width = operation.check(
        {"the frame lengths": lengths_name, "the target lengths": "target_lengths"}
    )

    positions = leader.shape[2] if source.predicted is None else source.predicted.shape[1]
    wide = compute_type(leader.dtype)
    reserve = Output((*leader.shape[:2], positions, width), wide, 0)
    (losses,) = operation.run([Output(leader.shape[:1], wide, 0, is_required=True)], reserve)
    if reduction != "none":
        losses = losses.mean() if reduction == "mean" else losses.sum()
    return losses.astype(leader.dtype)


def rnnt_loss(
    logits: Array,
    targets: Array,
    logit_lengths: Counts,
    target_lengths: Counts,
    blank: int = -1,
    clamp: float = -1,
    reduction: str = "mean",
    fused_log_softmax: bool = True,
    *,
    fastemit_lambda: float = 0.0,
) -> Array:
    """The RNN transducer's loss, in the type of `logits`. The arguments are torchaudio's.

    Args:
        logits: (B, T, U + 1, V), of which only each utterance's own nodes are read.
        targets: (B, U) labels, none of them the blank.
        logit_lengths: (B,) counts of frames, at least 1.
        target_lengths: (B,) counts of labels.
        blank: An index into the vocabulary, from its end if negative.
        clamp: If positive, a bound on the elements of each utterance's gradient.
        reduction: "none" for a loss per utterance, or their "mean" or "sum".
        fused_log_softmax: Whether `logits` still need normalising.
        fastemit_lambda: FastEmit's weight. It changes the gradient only.
    """
    options = _Options(
        operator.index(blank), float(fastemit_lambda), int(not fused_log_softmax), float(clamp)
    )
    labelling = list(map(as_counts, (targets, logit_lengths, target_lengths)))
    loss: Array = _loss(options, reduction, _Source(logits), labelling, None)
    return loss


def joint_rnnt_loss(
    encoded: Array,
    predicted: Array,
    weight: Array,
    bias: Array | None,
    targets: Array,
    encoded_lengths: Counts,
    target_lengths: Counts,
    *,
    blank: int,
    activation: str | None = "relu",
    dropout: float = 0.0,
    fastemit_lambda: float = 0.0,
    reduction: str = "mean",
    key: Array | None = None,
    precision: lax.PrecisionLike = None,
) -> Array:
    """`rnnt_loss` of `activation(encoded + predicted) @ weight.T + bias`, which is never stored.

    Args:
        encoded: (B, T, J).
        predicted: (B, U + 1, J).
        weight: (V, J). For a Flax `Linear`, pass `kernel.T`.
        bias: (V,), or None.
        activation: "relu", "tanh", or None.
        dropout: The probability of dropping an element after the activation.
        key: Draws the dropout masks.
        precision: Whether a GPU may use TF32; by default as `jax.default_matmul_precision` says.
    """
    options = _Options(
        operator.index(blank),
        float(fastemit_lambda),
        activation="none" if activation is None else activation,
        dropout=float(dropout),
        allow_tf32=int(allows_tf32(precision)),
    )
    labelling = list(map(as_counts, (targets, encoded_lengths, target_lengths)))
    source = _Source(None, encoded, predicted, weight, bias)
    loss: Array = _loss(options, reduction, source, labelling, key)
    return loss
