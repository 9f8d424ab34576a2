"""The weights and inputs that every contender gets for a case."""

from dataclasses import dataclass

import numpy as np

from recurra.bench.suite import Array
from recurra.bench.transducer.cases import TransducerCase

BLANK = 0
MAX_SYMBOLS_PER_FRAME = 5
CLOSE_CALL = 1e-3
"""A gap between the two best logits that no library's rounding can close."""


@dataclass(frozen=True)
class TransducerProblem:
    """Training gives `result`, and each of `inputs` its gradient. Decoding gives `tokens`."""

    case: TransducerCase
    inputs: dict[str, Array]
    constants: dict[str, Array]
    """`frames` and `labels`, which are lengths; and `targets`, `grad` or `tokens`."""

    def valid_nodes(self) -> Array:
        """A mask of shape (B, T, U + 1)."""
        frames, labels = (self.constants[name][:, None, None] for name in ("frames", "labels"))
        in_time = np.arange(self.case.frames)[:, None] < frames
        return in_time & (np.arange(self.case.labels + 1) <= labels)


def make_problem(case: TransducerCase) -> TransducerProblem:
    """Inputs are standard normal, and weights are as PyTorch initialises them: untrained."""
    random = np.random.default_rng(1)

    def normal(*shape: int) -> Array:
        return random.standard_normal(shape, np.float32)

    def weights(*shape: int) -> Array:
        return random.uniform(-1, 1, shape).astype(np.float32) / np.float32(case.width**0.5)

    nodes = (case.batch, case.frames, case.labels + 1)
    frames, labels = case.lengths()
    problem = TransducerProblem(case, {}, {"frames": frames, "labels": labels})
    inputs, constants = problem.inputs, problem.constants
    if case.operation == "loss":
        inputs["logits"] = normal(*nodes, case.vocabulary)
    else:
        inputs["encoded"] = normal(case.batch, case.frames, case.width)
    if case.operation in ("fused", "joint"):
        inputs["predicted"] = normal(case.batch, case.labels + 1, case.width)
    if case.operation in ("fused", "decode"):
        inputs |= {"weight": weights(case.vocabulary, case.width), "bias": weights(case.vocabulary)}
    if case.operation == "joint":
        constants["grad"] = normal(*nodes, case.width) * problem.valid_nodes()[..., None]
    elif case.operation == "decode":
        inputs["embedding"] = normal(case.vocabulary, case.width)
        inputs |= {name: weights(4 * case.width, case.width) for name in ("weight_ih", "weight_hh")}
        inputs["projection"] = 12 * weights(case.width, case.width)
        # The first feature is the encoder's alone, and moves only the blank's logit.
        inputs["projection"][0] = inputs["weight"][:, 0] = 0
        inputs["weight"][BLANK, 0], inputs["bias"][BLANK] = 1, -10
        constants["tokens"] = np.zeros((case.batch, case.frames * MAX_SYMBOLS_PER_FRAME), np.int64)
        for encoded, count, row in zip(inputs["encoded"], frames, constants["tokens"], strict=True):
            tokens = _speak(inputs, encoded[:count], case.labels / case.frames, random)
            row[: len(tokens)] = tokens
    else:
        constants["targets"] = random.integers(
            1, case.vocabulary, (case.batch, case.labels), "int32"
        )
    return problem


def _predict(model: dict[str, Array], token: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
    """A state is h, c and the predictor's output."""
    h, c, _ = state
    i, f, g, o = np.split(
        model["weight_ih"] @ model["embedding"][token] + model["weight_hh"] @ h, 4
    )
    c = c / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
    h = np.tanh(c) / (1 + np.exp(-o))
    return h, c, model["projection"] @ h


def _logits(model: dict[str, Array], frame: Array, state: tuple[Array, ...]) -> Array:
    logits: Array = model["weight"] @ np.maximum(frame + state[2], 0) + model["bias"]
    return logits


def _speak(
    model: dict[str, Array], encoded: Array, rate: float, random: np.random.Generator
) -> list[int]:
    """Decodes an utterance while steering its frames, so that each has `rate` tokens on average.

    A frame is redrawn if rounding could change one of its choices, and so all the later ones.
    """
    tokens: list[int] = []
    state = _predict(model, BLANK, (np.zeros_like(encoded[0]),) * 3)
    for t, frame in enumerate(encoded):
        is_due = len(tokens) < rate * t + random.normal()
        while (found := _decode_frame(model, frame, state, is_due)) is None:
            frame[:] = random.standard_normal(len(frame))
        tokens += found[0]
        state = found[1]
    return tokens


def _decode_frame(
    model: dict[str, Array], frame: Array, state: tuple[Array, ...], is_due: bool
) -> tuple[list[int], tuple[Array, ...]] | None:
    """Sets the blank's feature so that the first choice is a token if one is due, or else blank."""
    frame[0] = 0
    logits = _logits(model, frame, state)
    frame[0] = logits[1:].max() - logits[BLANK] + (-0.01 if is_due else 1)
    tokens: list[int] = []
    while len(tokens) < MAX_SYMBOLS_PER_FRAME:
        logits = _logits(model, frame, state)
        token = int(logits.argmax())
        if logits[token] - np.partition(logits, -2)[-2] < CLOSE_CALL:
            return None
        if token == BLANK:
            break
        tokens.append(token)
        state = _predict(model, token, state)
    return tokens, state
