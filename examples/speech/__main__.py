"""Trains a character transducer on a folder of WAV files, and scores it on some held out."""

import random
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path
from time import perf_counter

import recurra.torch as rt
import soundfile
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torchaudio.functional import edit_distance

from examples.speech.data import BANDS, STACKED, Utterance, load
from examples.transducer import TransducerHead

BATCH_SIZE = 8
HIDDEN_SIZE = 128
PEAK_LEARNING_RATE = 4e-3
HELD_OUT_ONE_IN = 10


class Recogniser(nn.Module):
    def __init__(self, alphabet: str) -> None:
        super().__init__()
        self.alphabet = alphabet
        self.encoder = rt.LSTM(
            STACKED * BANDS, HIDDEN_SIZE, 2, bidirectional=True, batch_first=True, dropout=0.2
        )
        self.head = TransducerHead(2 * HIDDEN_SIZE, HIDDEN_SIZE, vocabulary=len(alphabet) + 1)

    def encode(self, batch: Sequence[Utterance]) -> tuple[Tensor, Tensor]:
        frames, counts = _pad([each.frames for each in batch])
        return self.encoder(frames, lengths=counts)[0], counts

    def loss(self, batch: Sequence[Utterance]) -> Tensor:
        labels = [torch.tensor([1 + self.alphabet.index(c) for c in each.text]) for each in batch]
        return self.head.loss(*self.encode(batch), *_pad(labels))

    @torch.inference_mode()
    def transcribe(self, utterance: Utterance) -> str:
        (labels,) = self.head.decode(*self.encode([utterance]))
        return "".join(self.alphabet[label - 1] for label in labels)


def _pad(rows: list[Tensor]) -> tuple[Tensor, Tensor]:
    return pad_sequence(rows, batch_first=True), torch.tensor([len(row) for row in rows])


def train(model: Recogniser, utterances: list[Utterance], epochs: int) -> None:
    starts = range(0, len(utterances), BATCH_SIZE)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, PEAK_LEARNING_RATE, epochs * len(starts)
    )
    began = perf_counter()
    for epoch in range(1, epochs + 1):
        random.shuffle(utterances)
        total = 0.0
        for start in starts:
            optimizer.zero_grad()
            loss = model.loss(utterances[start : start + BATCH_SIZE])
            torch.autograd.backward(loss)
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(starts):.2f}, {perf_counter() - began:.0f} s")


def score(model: Recogniser, title: str, utterances: list[Utterance]) -> None:
    pairs = [(each.text, model.eval().transcribe(each)) for each in utterances]
    rate = sum(edit_distance(*pair) for pair in pairs) / sum(len(text) for text, _ in pairs)
    print(f"{title}: character error rate {rate:.1%}")
    for text, heard in pairs[:3]:
        print(f"  said:  {text}\n  heard: {heard}")


def main() -> None:
    parser = ArgumentParser(prog="python -m examples.speech", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="searched for .wav files, each with a .txt file beside it")
    add("--transcripts", type=Path, help="or one file, maybe gzipped, with lines of 'name: text'")
    add("--epochs", type=int, default=40, help="default: 40")
    add("--longest", type=float, default=15, metavar="SECONDS", help="to use (default: 15)")
    options = parser.parse_args()
    if options.epochs < 1:
        parser.error("--epochs must be 1 or more")
    try:
        utterances, left_out = load(options.folder, options.transcripts, options.longest)
    except (OSError, ValueError, soundfile.SoundFileError) as error:
        parser.error(str(error))
    for reason in left_out:
        print(f"Leaving out {reason}")
    if len(utterances) < 2:
        parser.error(f"{options.folder} has fewer than two WAV files with transcripts")

    random.seed(0)
    torch.manual_seed(0)
    random.shuffle(utterances)
    held_out = max(len(utterances) // HELD_OUT_ONE_IN, 1)
    print(f"{len(utterances) - held_out} recordings to train on, {held_out} held out")
    model = Recogniser("".join(sorted({c for each in utterances for c in each.text})))
    train(model, utterances[held_out:], options.epochs)
    score(model, "Trained on", utterances[held_out:])
    score(model, "Held out", utterances[:held_out])


if __name__ == "__main__":
    main()
