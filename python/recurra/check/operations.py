"""The operations that are checked, each beside a reference made of PyTorch's own operators."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import recurra.torch as rt

LENGTHS = [40, 7, 33, 1, 22]
FRAMES, LABELS = [9, 4, 6], [5, 0, 3]
TARGETS = [[3, 1, 4, 1, 5], [9, 2, 6, 5, 3], [5, 8, 9, 7, 9]]
JOINT_WIDTH, VOCABULARY = 72, 41


class Operation(NamedTuple):
    draw: Callable[[], list[Tensor]]
    """The arguments that have gradients."""
    reference: Callable[..., Sequence[Tensor]]
    ours: Callable[..., Sequence[Tensor]]


def _layer(kind: str, packs: bool = False, **options: Any) -> Operation:
    def make(library: Any) -> Any:
        return getattr(library, kind)(24, 40, **options)

    def draw() -> list[Tensor]:
        input = torch.randn(max(LENGTHS), len(LENGTHS), 24)
        weights = [weight.detach() for weight in make(nn).parameters()]
        if options.get("nonlinearity") != "relu":
            return [input, *weights]
        # No sum comes near the ReLU's corner, where rounding could flip a slope.
        signs = torch.arange(40) % 2 * 2 - 1
        return [input, *(weight / 16 if weight.dim() == 2 else signs for weight in weights)]

    def run(library: Any, input: Tensor, *weights: Tensor) -> list[Tensor]:
        layer = make(library)
        named = dict(zip(dict(layer.named_parameters()), weights, strict=True))
        if library is nn or packs:
            packed = pack_padded_sequence(input, LENGTHS, enforce_sorted=False)
            output, state = functional_call(layer, named, (packed,))
            output = pad_packed_sequence(output)[0]
        else:
            output, state = functional_call(layer, named, (input,), {"lengths": LENGTHS})
        return [output, *(state if kind == "LSTM" else [state])]

    return Operation(draw, partial(run, nn), partial(run, rt))


def _reference_loss(logits: Tensor) -> list[Tensor]:
    """Sums the alignments node by node. The blank is 0."""
    losses = []
    for scores, frames, labels, targets in zip(
        logits.log_softmax(-1), FRAMES, LABELS, TARGETS, strict=True
    ):
        alpha = {(0, 0): scores.new_zeros(())}
        for t in range(frames):
            for u in range(t == 0, labels + 1):
                ways = [alpha[t - 1, u] + scores[t - 1, u, 0]] if t else []
                ways += [alpha[t, u - 1] + scores[t, u - 1, targets[u - 1]]] if u else []
                alpha[t, u] = torch.stack(ways).logsumexp(0)
        losses.append(-alpha[frames - 1, labels] - scores[frames - 1, labels, 0])
    return [torch.stack(losses)]


def _counts(like: Tensor, *lists: Any) -> list[Tensor]:
    return [torch.tensor(each, dtype=torch.int32, device=like.device) for each in lists]


def _loss(logits: Tensor) -> list[Tensor]:
    targets, frames, labels = _counts(logits, TARGETS, FRAMES, LABELS)
    return [rt.rnnt_loss(logits, targets, frames, labels, blank=0, reduction="none")]


def _draw_sides() -> list[Tensor]:
    return [torch.randn(len(FRAMES), rows, JOINT_WIDTH) for rows in (max(FRAMES), max(LABELS) + 1)]


def _reference_joint(encoded: Tensor, predicted: Tensor) -> list[Tensor]:
    joint = (encoded.unsqueeze(2) + predicted.unsqueeze(1)).relu()
    frames, labels = (each.view(-1, 1, 1, 1) for each in _counts(joint, FRAMES, LABELS))
    t, u = torch.arange(joint.shape[1]).view(-1, 1, 1), torch.arange(joint.shape[2]).view(-1, 1)
    return [joint.masked_fill((t >= frames) | (u > labels), -1)]


def _joint(encoded: Tensor, predicted: Tensor) -> list[Tensor]:
    frames, labels = _counts(encoded, FRAMES, LABELS)
    return [rt.TransducerJoint(relu=True)(encoded, predicted, frames, labels + 1)]


def _reference_fused(
    encoded: Tensor, predicted: Tensor, weight: Tensor, bias: Tensor
) -> list[Tensor]:
    return _reference_loss(
        nn.functional.linear(_reference_joint(encoded, predicted)[0], weight, bias)
    )


def _fused(*tensors: Tensor) -> list[Tensor]:
    encoded, predicted, weight, bias = tensors
    targets, frames, labels = _counts(encoded, TARGETS, FRAMES, LABELS)
    return [
        rt.joint_rnnt_loss(
            encoded, predicted, weight, bias, targets, frames, labels, blank=0, reduction="none"
        )
    ]


OPERATIONS = {
    "LSTM, two directions": _layer("LSTM", num_layers=2, bidirectional=True),
    "LSTM, projected, packed": _layer("LSTM", packs=True, num_layers=2, proj_size=17),
    "GRU, three layers": _layer("GRU", num_layers=3),
    "tanh RNN": _layer("RNN", bidirectional=True),
    "ReLU RNN": _layer("RNN", nonlinearity="relu"),
    "transducer joint": Operation(_draw_sides, _reference_joint, _joint),
    "transducer loss": Operation(
        lambda: [torch.randn(len(FRAMES), max(FRAMES), max(LABELS) + 1, VOCABULARY)],
        _reference_loss,
        _loss,
    ),
    "fused transducer loss": Operation(
        lambda: [*_draw_sides(), torch.randn(VOCABULARY, JOINT_WIDTH) / 8, torch.randn(VOCABULARY)],
        _reference_fused,
        _fused,
    ),
}
