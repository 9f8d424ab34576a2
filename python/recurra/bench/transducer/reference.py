"""The right results, from dense float64 NumPy, an utterance at a time."""

from collections.abc import Mapping, Sequence

import numpy as np

from recurra.bench.suite import Array, Expected, Mode
from recurra.bench.transducer.problem import BLANK, TransducerProblem

TOLERANCE = 1e-5
LATTICE_TOLERANCE = 5e-3
"""For gradients of the loss. torchaudio's lattice is float32, and its sums run into thousands."""


def reference(
    problem: TransducerProblem, modes: Sequence[Mode]
) -> Mapping[Mode, Mapping[str, Expected]]:
    operation = problem.case.operation
    if operation == "decode":
        return {"inference": {"tokens": Expected(problem.constants["tokens"], 0.0)}}
    gradients = {name: np.zeros_like(array) for name, array in problem.inputs.items()}
    results = [_utterance(problem, index, gradients) for index in range(problem.case.batch)]
    tolerance = TOLERANCE if operation == "joint" else LATTICE_TOLERANCE
    expected = {name: Expected(array, tolerance) for name, array in gradients.items()}
    return {"training": {"result": Expected(np.concatenate(results), TOLERANCE), **expected}}


def _utterance(problem: TransducerProblem, index: int, gradients: dict[str, Array]) -> Array:
    """Adds to the gradients. Gives the loss, or the joint's valid rows."""
    inputs, constants = problem.inputs, problem.constants
    frames, labels = constants["frames"][index], constants["labels"][index]
    nodes = (index, slice(frames), slice(labels + 1))
    if problem.case.operation == "loss":
        logits = inputs["logits"][nodes].astype(float)
        result, gradients["logits"][nodes] = _loss(logits, constants["targets"][index, :labels])
        return result

    sums = inputs["encoded"][index, :frames, None] + inputs["predicted"][index, : labels + 1]
    result = np.maximum(sums, 0).reshape(-1, problem.case.width)
    if problem.case.operation == "joint":
        grad_joint = constants["grad"][nodes]
    else:
        joint, weight = result.astype(float), inputs["weight"].astype(float)
        logits = (joint @ weight.T + inputs["bias"]).reshape(frames, labels + 1, -1)
        result, grad_logits = _loss(logits, constants["targets"][index, :labels])
        grad_logits = grad_logits.reshape(len(joint), -1)
        gradients["weight"] += grad_logits.T @ joint
        gradients["bias"] += grad_logits.sum(0)
        grad_joint = (grad_logits @ weight).reshape(sums.shape)
    grad_sums = grad_joint * (sums > 0)
    gradients["encoded"][index, :frames] = grad_sums.sum(1, dtype=float)
    gradients["predicted"][index, : labels + 1] = grad_sums.sum(0, dtype=float)
    return result


def _loss(logits: Array, targets: Array) -> tuple[Array, Array]:
    """The loss, and the gradient of the logits."""
    probabilities = np.exp(logits)
    probabilities /= probabilities.sum(-1, keepdims=True)
    to_label = (slice(None), np.arange(len(targets)), targets)
    stay, emit = np.log(probabilities[..., BLANK]), np.log(probabilities[to_label])
    alpha = _reach(stay[:-1], emit)
    beta = _reach(stay[:-1][::-1, ::-1], emit[::-1, ::-1])[::-1, ::-1] + stay[-1, -1]
    alpha -= beta[0, 0]
    gradient = probabilities * np.exp(alpha + beta)[..., None]
    gradient[:-1, :, BLANK] -= np.exp(alpha[:-1] + stay[:-1] + beta[1:])
    gradient[-1, -1, BLANK] -= 1
    gradient[to_label] -= np.exp(alpha[:, :-1] + emit + beta[:, 1:])
    return -beta[0, :1], gradient


def _reach(down: Array, across: Array) -> Array:
    """The log-probability of reaching each node of a grid from its first corner."""
    along = np.pad(across.cumsum(1), ((0, 0), (1, 0)))
    reached = along.copy()
    for row, step in enumerate(down, 1):
        reached[row] += np.logaddexp.accumulate(reached[row - 1] + step - along[row])
    return reached
