"""Trains a transducer on the CMU Pronouncing Dictionary, and scores it on unseen words."""

import math
import random
from argparse import ArgumentParser
from collections.abc import Iterator
from itertools import islice
from statistics import median

import torch
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from examples.pronunciation import data, scoring, training
from examples.pronunciation.model import Pronouncer

SHOWN_WORDS = 8
COMPARED_STEPS = 40


def train_with_progress(
    console: Console, model: Pronouncer, batches: Iterator[data.Batch], seconds: float
) -> int:
    columns = [BarColumn(), TaskProgressColumn(), TimeElapsedColumn()]
    with Progress(
        "Training",
        *columns,
        TextColumn("{task.description}"),
        console=console,
        refresh_per_second=2,
    ) as progress:
        task = progress.add_task("", total=seconds)
        losses: list[float] = []
        tenths_logged = 0

        def report(spent: float, loss: float) -> None:
            nonlocal tenths_logged
            losses.append(loss)
            recent = losses[-50:]
            status = f"step {len(losses)}, loss {sum(recent) / len(recent):.3f}"
            progress.update(task, completed=spent, description=status)
            if not console.is_terminal and (tenths := int(10 * spent / seconds)) > tenths_logged:
                tenths_logged = tenths  # A log file shows no moving bar.
                console.print(f"{spent:4.0f} s: {status}")

        return training.train(model, batches, seconds, report)


def show_scores(console: Console, model: Pronouncer, held_out: data.Lexicon, seed: int) -> None:
    guesses = scoring.pronounce(model, list(held_out))
    table = Table("unseen word", "model", "dictionary", box=box.SIMPLE_HEAD)
    for word in random.Random(seed).sample(list(held_out), SHOWN_WORDS):
        guess = guesses[word]
        truth = scoring.closest(guess, held_out[word])
        style = None if guess == truth else "yellow"
        table.add_row(word, data.spell_out(guess), data.spell_out(truth), style=style)
    console.print(table)
    phoneme_rate, word_rate = scoring.error_rates(guesses, held_out)
    console.print(
        f"Held-out phoneme error rate: [bold]{phoneme_rate:.1%}[/] "
        f"(words: {word_rate:.1%}; without stress marks)"
    )


def show_comparison(console: Console, batches: list[data.Batch], seed: int) -> None:
    ours, stock = training.compare(batches, seed)
    table = Table("step", "loss with Recurra", "with torch.nn and torchaudio", box=box.SIMPLE_HEAD)
    for step in sorted({0, *range(9, len(batches), 10)}):
        table.add_row(str(step + 1), f"{ours.losses[step]:.4f}", f"{stock.losses[step]:.4f}")
    console.print(table)
    gap = max(abs(a / b - 1) for a, b in zip(ours.losses, stock.losses, strict=True))
    console.print(f"From the same seed, the loss curves differ by at most {gap:.1e} of the loss.")
    our_time, stock_time = median(ours.seconds), median(stock.seconds)
    console.print(
        f"Training step: [bold]{our_time * 1e3:.1f} ms[/] with Recurra, {stock_time * 1e3:.1f} ms "
        f"with torch.nn and torchaudio ([bold]{stock_time / our_time:.2f}x[/])\n"
        f"(median of {len(batches)} steps of {training.BATCH_SIZE} words, optimizer included, "
        f"on {torch.get_num_threads()} threads)"
    )


def main() -> None:
    parser = ArgumentParser(prog="python -m examples.pronunciation", description=__doc__)
    parser.add_argument("--seconds", type=float, default=105, help="training time (default: 105)")
    parser.add_argument("--seed", type=int, default=0, help="for the weights and the batches")
    options = parser.parse_args()
    if not 0 < options.seconds < math.inf:
        parser.error("--seconds must be a positive number")

    console = Console(highlight=False)
    training_words, held_out = data.load()
    console.print("The CMU Pronouncing Dictionary, by Carnegie Mellon University:")
    console.print(f"{len(training_words):,} words to train on, {len(held_out):,} held out")
    torch.manual_seed(options.seed)
    model = Pronouncer()
    batches = data.shuffled_batches(training_words, training.BATCH_SIZE, options.seed)
    steps = train_with_progress(console, model, batches, options.seconds)
    show_scores(console, model, held_out, options.seed)

    show_comparison(console, list(islice(batches, min(COMPARED_STEPS, steps + 1))), options.seed)


if __name__ == "__main__":
    main()
