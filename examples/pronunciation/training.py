"""Trains for a given time, and times a training step."""

from collections.abc import Callable, Iterator, Sequence
from statistics import median
from time import perf_counter

import torch

from examples.pronunciation.data import Batch
from examples.pronunciation.model import Pronouncer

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


def time_steps(batches: Sequence[Batch]) -> tuple[float, float]:
    """The median seconds of a whole training step with Recurra, and with stock PyTorch.

    The two models start from the same weights and take turns on the same batches.
    """
    ours, stock = Pronouncer(), Pronouncer(stock=True)
    stock.load_state_dict(ours.state_dict())
    times: dict[Trainer, list[float]] = {Trainer(ours): [], Trainer(stock): []}
    for batch in batches:
        for trainer, seconds in times.items():
            start = perf_counter()
            trainer.step(batch, PEAK_LEARNING_RATE)
            seconds.append(perf_counter() - start)
    our_seconds, stock_seconds = map(median, times.values())
    return our_seconds, stock_seconds
