"""Trains for a given time, and compares the first steps with stock PyTorch's."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from time import perf_counter

import torch

from examples.pronunciation.data import Batch
from examples.pronunciation.model import Pronouncer, StockPronouncer

BATCH_SIZE = 128
PEAK_LEARNING_RATE = 6e-3
WARM_UP_SHARE = 0.03


class Trainer:
    def __init__(self, model: Pronouncer) -> None:
        self.model = model.train()
        self.optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.98), fused=True)

    def step(self, batch: Batch, learning_rate: float) -> float:
        self.optimizer.param_groups[0]["lr"] = learning_rate
        self.optimizer.zero_grad()
        loss = self.model.loss(batch)
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
        self.optimizer.step()
        return loss.item()


def train(
    model: Pronouncer,
    batches: Iterator[Batch],
    seconds: float,
    report: Callable[[float, float], None],
) -> int:
    """Returns the number of steps. After each, `report` gets the seconds spent and the loss.

    The learning rate follows the clock, so that it reaches zero on a machine of any speed.
    """
    trainer = Trainer(model)
    steps = 0
    start = perf_counter()
    while (done := (perf_counter() - start) / seconds) < 1:
        learning_rate = PEAK_LEARNING_RATE * min(done / WARM_UP_SHARE, 1 - done)
        loss = trainer.step(next(batches), learning_rate)
        steps += 1
        report(perf_counter() - start, loss)
    return steps


@dataclass
class Run:
    """Each step's loss, and its time with the optimizer's."""

    losses: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)


def compare(batches: Sequence[Batch], seed: int) -> tuple[Run, Run]:
    """Trains with Recurra and with stock PyTorch, from one seed, by turns on the same batches."""
    runs = {}
    for model in (Pronouncer, StockPronouncer):
        torch.manual_seed(seed)
        runs[Trainer(model())] = Run()
    for step, batch in enumerate(batches, 1):
        for trainer, run in runs.items():
            start = perf_counter()
            run.losses.append(trainer.step(batch, PEAK_LEARNING_RATE * step / len(batches)))
            run.seconds.append(perf_counter() - start)
    ours, stock = runs.values()
    return ours, stock
