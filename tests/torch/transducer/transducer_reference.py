"""The transducer in plain float64 PyTorch, and random problems for it."""

from dataclasses import dataclass
from itertools import combinations

import torch

DTYPES = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh, "none": lambda x: x}


@dataclass
class Labelling:
    targets: torch.Tensor
    frames: torch.Tensor
    labels: torch.Tensor

    def __iter__(self):
        return iter((self.targets, self.frames, self.labels))

    def valid(self, frames, positions):
        """A mask of shape (B, T, U + 1)."""
        in_time = torch.arange(frames)[:, None] < self.frames[:, None, None]
        return in_time & (torch.arange(positions) <= self.labels[:, None, None])


def labelling(frames, labels, vocabulary, blank, dtype=torch.int32):
    targets = torch.randint(vocabulary - 1, (len(frames), max(labels)))
    targets += targets >= blank % vocabulary
    return Labelling(*(torch.as_tensor(each).to(dtype) for each in (targets, frames, labels)))


def random_logits(frames, labels, vocabulary, dtype=torch.float32):
    shape = (len(frames), max(frames), max(labels) + 1, vocabulary)
    return (2 * torch.randn(shape)).to(dtype).requires_grad_()


def random_joint(frames, labels, width, vocabulary, dtype=torch.float32, sharpness=2.0):
    """encoded, predicted, weight and bias."""
    tensors = (
        torch.randn(len(frames), max(frames), width),
        torch.randn(len(frames), max(labels) + 1, width),
        torch.randn(vocabulary, width) * sharpness / width**0.5,
        torch.randn(vocabulary),
    )
    return [each.to(dtype).requires_grad_() for each in tensors]


def arcs(log_probs, targets, frames, labels, blank):
    """One utterance's log-probabilities of the blank (T, U + 1) and of the next label (T, U)."""
    own = log_probs[:frames, : labels + 1]
    return own[..., blank], own[:, torch.arange(labels), targets[:labels].long()]


def alphas(stay, emit):
    """A frame at a time: any earlier position may be entered from above, and then run along."""
    along = torch.nn.functional.pad(emit.cumsum(1), (1, 0))
    rows = [along[0]]
    for t in range(1, len(stay)):
        rows.append(along[t] + (rows[-1] + stay[t - 1] - along[t]).logcumsumexp(0))
    return torch.stack(rows)


def losses(logits, given, blank, fastemit_lambda=0.0, normalize=True):
    log_probs = logits.double().log_softmax(-1) if normalize else logits.double()
    results = []
    for utterance in zip(log_probs, *given, strict=True):
        stay, emit = arcs(*utterance, blank)
        emit = emit + fastemit_lambda * (emit - emit.detach())
        results.append(-(alphas(stay, emit)[-1, -1] + stay[-1, -1]))
    return torch.stack(results)


def loss_by_every_path(stay, emit):
    frames, labels = emit.shape
    paths = []
    for emissions in combinations(range(frames - 1 + labels), labels):
        t, u, total = 0, 0, 0.0
        for step in range(frames + labels):
            total += emit[t, u] if step in emissions else stay[t, u]
            t, u = (t, u + 1) if step in emissions else (t + 1, u)
        paths.append(total)
    return -torch.stack(paths).logsumexp(0)


def joint_logits(encoded, predicted, weight, bias, activation="relu", mask=1.0):
    joint = ACTIVATIONS[activation](encoded[:, :, None] + predicted[:, None]) * mask
    return torch.nn.functional.linear(joint, weight, bias)


def wide(tensors):
    return [each.detach().double().requires_grad_() for each in tensors]


def with_gradients(losses, tensors, weights=None):
    weights = torch.ones_like(losses) if weights is None else weights.to(losses.dtype)
    return [losses, *torch.autograd.grad(losses, tensors, weights)]


def assert_close(actual, expected, epsilons=64):
    """Within the rounding of the result's type, plus some of float32's on the largest element.

    The lattice is summed in float64. So float64 gradients also have the rounding of the loss, which
    is the first result.
    """
    for got, want in zip(actual, expected, strict=True):
        compute = torch.float64 if got.dtype == torch.float64 else torch.float32
        largest = max(want.abs().max().item(), 1.0) if want.numel() else 1.0
        if compute == torch.float64 and want is not expected[0]:
            largest *= max(expected[0].abs().max().item(), 1.0)
        torch.testing.assert_close(
            got.double(),
            want.double(),
            rtol=torch.finfo(got.dtype).eps / 2,
            atol=epsilons * torch.finfo(compute).eps * largest,
        )
