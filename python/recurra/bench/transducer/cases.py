"""Shapes of transducers, modelled on real speech recognisers."""

from dataclasses import dataclass, replace

import numpy as np

from recurra import machine
from recurra.bench.suite import Array, Mode

GROUPS = {
    "fused": "joint_rnnt_loss",
    "loss": "rnnt_loss",
    "joint": "TransducerJoint",
    "decode": "rnnt_greedy_decode",
}
SIZES = ("batch", "frames", "labels", "width", "vocabulary")


@dataclass(frozen=True)
class TransducerCase:
    """Decoding has an LSTM predictor as wide as the joint, and emits about `labels` tokens."""

    name: str
    operation: str
    batch: int
    frames: int
    labels: int
    width: int
    vocabulary: int

    @property
    def group(self) -> str:
        return GROUPS[self.operation]

    @property
    def modes(self) -> tuple[Mode, ...]:
        return ("inference",) if self.operation == "decode" else ("training",)

    def lengths(self) -> tuple[Array, Array]:
        """Frames are uniform over T/2..T, with one at T. Labels are in proportion."""
        shortest = max(self.frames // 2, 1)
        frames = np.random.default_rng(0).integers(shortest, self.frames + 1, self.batch)
        frames[self.batch // 2] = self.frames
        return frames.astype(np.int32), (frames * self.labels // self.frames).astype(np.int32)

    def flops(self, mode: Mode) -> float:
        """Dense arithmetic on the valid nodes. The fused loss skips some, so may pass the peak."""
        frames, labels = (each.astype(float) for each in self.lengths())
        nodes = float((frames * (labels + 1)).sum())
        return {
            "fused": 6 * nodes * self.width * self.vocabulary,
            "loss": 4 * nodes * self.vocabulary,
            "joint": 4 * nodes * self.width,
            "decode": 2 * self.width * float(frames.sum()) * self.vocabulary
            + 2 * self.width * float(labels.sum()) * (9 * self.width + self.vocabulary),
        }[self.operation]

    def least_bytes(self) -> int:
        """What PyTorch holds: the joint and the logits, with their gradients."""
        positions = 1 if self.operation == "decode" else self.labels + 1
        rows = self.batch * self.frames * positions
        return 2 * 4 * (rows * (self.width + self.vocabulary) + self.width * self.vocabulary)

    def __str__(self) -> str:
        sizes = ",".join(f"{key}={getattr(self, key)}" for key in SIZES)
        return f"operation={self.operation},{sizes}"


_SHAPES = [
    TransducerCase("word-pieces", "fused", 8, 250, 60, 512, 500),
    TransducerCase("wide-joint", "fused", 4, 200, 50, 640, 1025),
    TransducerCase("characters", "fused", 16, 150, 100, 320, 29),
    TransducerCase("large-vocabulary", "fused", 4, 150, 30, 512, 5000),
    TransducerCase("long", "fused", 4, 400, 100, 512, 500),
]
CASES = [
    replace(shape, name=f"{operation}-{shape.name}", operation=operation)
    for operation in ("fused", "loss", "joint")
    for shape in _SHAPES
] + [
    replace(shape, name=f"decode{batch}-{shape.name}", operation="decode", batch=batch)
    for batch in (1, 32)
    for shape in _SHAPES
]


def parse_shape(text: str) -> TransducerCase:
    """Reads `key=value` pairs, as `str(case)` writes them, with an optional `name`."""
    pairs = (pair.partition("=") for pair in text.split(","))
    values = {key.strip(): value.strip() for key, _, value in pairs}
    operation, name = values.pop("operation", "fused"), values.pop("name", None)
    if operation not in GROUPS:
        raise ValueError(f"--shape: operation is {operation!r}; expected {' or '.join(GROUPS)}")
    if set(values) != set(SIZES) or not all(v.isdecimal() and int(v) for v in values.values()):
        raise ValueError(f"--shape needs a positive integer for each of {', '.join(SIZES)}")
    case = TransducerCase(
        name or "{}-b{batch}-t{frames}-v{vocabulary}".format(operation, **values),
        operation,
        *(int(values[key]) for key in SIZES),
    )
    if min(case.width, case.vocabulary) < 2:
        raise ValueError("--shape needs a width and a vocabulary of 2 or more")
    if case.least_bytes() > machine.memory_bytes():
        raise ValueError(f"--shape needs {case.least_bytes() // 10**9:,} GB, more than there is")
    return case
