"""Shapes of recurrent layers, modelled on real networks."""

import math
from dataclasses import dataclass
from random import Random

import numpy as np

from recurra import machine
from recurra.bench.suite import LATENCY_GROUP, MODES, Array, Mode

GATES = {"lstm": 4, "gru": 3, "tanh": 1, "relu": 1}
SIZES = ("input", "hidden", "layers", "directions", "time", "batch")
MOST_SWEEP_WORK = 4e9
"""In a forward pass, where a step costs as much as four rows or more: tens of milliseconds."""


@dataclass(frozen=True)
class RnnCase:
    name: str
    cell: str
    input: int
    hidden: int
    layers: int
    directions: int
    time: int
    batch: int
    ragged: bool = False
    train: bool = True

    @property
    def group(self) -> str:
        return LATENCY_GROUP if self.time == 1 else "sequences"

    @property
    def modes(self) -> tuple[Mode, ...]:
        return MODES if self.train else ("inference",)

    def layer_input(self, layer: int) -> int:
        return self.directions * self.hidden if layer else self.input

    def lengths(self) -> Array:
        """Ragged lengths are uniform over T/4..T and unsorted, with one at T."""
        shortest = max(self.time // 4, 1) if self.ragged else self.time
        lengths = np.random.default_rng(0).integers(shortest, self.time + 1, self.batch)
        lengths[self.batch // 2] = self.time
        return lengths

    def flops(self, mode: Mode) -> float:
        """The matrix products of the valid steps. Backward has two for each one of forward."""
        products = 3 if mode == "training" else 1
        return 2.0 * products * self._matrix_weights() * int(self.lengths().sum())

    def least_bytes(self) -> int:
        """What the reference holds: weights and input with their gradients, and every gate."""
        gates = self.layers * self.directions * GATES[self.cell] * self.hidden
        return 2 * 4 * (self._matrix_weights() + self.time * self.batch * (self.input + gates))

    def _matrix_weights(self) -> int:
        inputs = self.input + (self.layers - 1) * self.layer_input(1)
        columns = inputs + self.layers * self.hidden
        return self.directions * GATES[self.cell] * self.hidden * columns

    def __str__(self) -> str:
        sizes = ",".join(f"{key}={getattr(self, key)}" for key in SIZES)
        return f"cell={self.cell},{sizes},ragged={self.ragged:d}"


# name, cell, input, hidden, layers, directions, time, batch
CASES = [
    RnnCase("vad-step", "lstm", 128, 128, 1, 1, 1, 1, train=False),
    RnnCase("denoise-step", "gru", 256, 256, 2, 1, 1, 1, train=False),
    RnnCase("predictor-step", "lstm", 640, 640, 2, 1, 1, 8, train=False),
    RnnCase("amp-model", "lstm", 1, 32, 1, 1, 2048, 1, train=False),
    RnnCase("diarization", "lstm", 60, 128, 4, 2, 589, 1),
    RnnCase("tts-encoder", "lstm", 640, 256, 1, 2, 200, 1),
    RnnCase("denoise-clip", "gru", 256, 256, 2, 1, 500, 1),
    RnnCase("ocr-lines", "lstm", 512, 256, 2, 2, 64, 16),
    RnnCase("dual-path", "lstm", 64, 128, 1, 2, 100, 64),
    RnnCase("forecast", "gru", 8, 64, 2, 1, 168, 64),
    RnnCase("hydrology", "lstm", 32, 256, 1, 1, 365, 32),
    RnnCase("rl-policy", "lstm", 512, 128, 1, 1, 128, 8),
    RnnCase("tagger-ragged", "lstm", 300, 256, 2, 2, 80, 32, ragged=True),
    RnnCase("speech-ragged", "gru", 240, 512, 2, 2, 200, 8, ragged=True),
    RnnCase("language-model", "lstm", 650, 650, 2, 1, 35, 20),
    RnnCase("asr-encoder", "lstm", 1024, 1024, 1, 1, 100, 16),
    RnnCase("elman-tanh", "tanh", 128, 256, 2, 2, 100, 32),
    RnnCase("elman-relu", "relu", 28, 128, 1, 1, 784, 16),
]

# Short, because TVM's own importer unrolls the steps, and is slow to compile many.
UNROLLABLE_CASES = [
    RnnCase("keyword-window", "gru", 40, 64, 1, 1, 16, 1, train=False),
    RnnCase("word-tagger", "lstm", 128, 128, 1, 2, 8, 8, train=False),
    RnnCase("sensor-window", "tanh", 8, 32, 2, 1, 12, 4, train=False),
]


def parse_shape(text: str) -> RnnCase:
    """Reads `key=value` pairs, as `str(case)` writes them, with an optional `name`."""
    values = {"cell": "lstm", "layers": "1", "directions": "1", "batch": "1", "ragged": "0"}
    keys = ("cell", *SIZES, "ragged", "name")
    for pair in text.split(","):
        key, _, value = (part.strip() for part in pair.partition("="))
        if key not in keys:
            raise ValueError(f"--shape has no key {key!r}; its keys are {', '.join(keys)}")
        values[key] = value
    for key in SIZES:
        if key not in values:
            raise ValueError(f"--shape needs {key}=N")
        if not values[key].isdecimal() or int(values[key]) == 0:
            raise ValueError(f"--shape: {key} is {values[key]!r}; expected a positive integer")
    choices = {"cell": tuple(GATES), "directions": ("1", "2"), "ragged": ("0", "1")}
    for key, allowed in choices.items():
        if values[key] not in allowed:
            raise ValueError(f"--shape: {key} is {values[key]!r}; expected {' or '.join(allowed)}")
    case = RnnCase(
        name=values.get("name") or "{cell}-h{hidden}-t{time}-b{batch}".format(**values),
        cell=values["cell"],
        ragged=values["ragged"] == "1",
        train=True,
        **{key: int(values[key]) for key in SIZES},
    )
    if case.least_bytes() > machine.memory_bytes():
        raise ValueError(
            f"--shape needs at least {case.least_bytes() // 10**9:,} GB of memory; "
            f"this machine has {machine.memory_bytes() / 1e9:.0f} GB"
        )
    return case


def draw_case(random: Random) -> RnnCase:
    """A shape of log-uniform sizes. Half of the hidden sizes are round, as in most models."""

    def size(least: int, most: int) -> int:
        return round(least * math.pow(most / least, random.random()))

    while True:
        cell = random.choice(["lstm", "lstm", "lstm", "gru", "gru", "tanh", "relu"])
        unit = random.choice([1, 32])
        hidden = math.ceil(size(8, 2048) / unit) * unit
        width, time, batch = size(1, 1024), size(1, 4000), size(1, 512)
        layers, directions = random.choice([1, 1, 2, 3]), random.choice([1, 1, 2])
        ragged = batch > 1 and random.random() < 0.25
        name = f"{cell}-i{width}-h{hidden}-{layers}x{directions}-t{time}-b{batch}" + "-r" * ragged
        case = RnnCase(name, cell, width, hidden, layers, directions, time, batch, ragged)
        if case.flops("inference") * max(4 / batch, 1) <= MOST_SWEEP_WORK:
            return case
