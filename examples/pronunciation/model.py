"""A bidirectional LSTM over the letters, trained with CTC."""

from itertools import groupby

import recurra.torch as rt
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from examples.pronunciation.data import LETTERS, PHONEMES, Batch, Pronunciation

EMBEDDING_SIZE = 64
HIDDEN_SIZE = 128
BLANK = len(PHONEMES)
FRAMES_PER_LETTER = 2
"""CTC emits at most one phoneme a frame, and a letter can stand for two ("box" is B AA K S)."""


class Encoder(nn.Module):
    """Gives each letter a vector that knows the whole word. `stock` runs it on `torch.nn`."""

    def __init__(self, stock: bool) -> None:
        super().__init__()
        self.stock = stock
        self.embedding = nn.Embedding(len(LETTERS), EMBEDDING_SIZE)
        self.lstm: nn.Module = (nn.LSTM if stock else rt.LSTM)(
            EMBEDDING_SIZE, HIDDEN_SIZE, num_layers=2, bidirectional=True, batch_first=True
        )

    def forward(self, letters: Tensor, counts: Tensor) -> Tensor:
        x = self.embedding(letters)
        y: Tensor
        if self.stock:
            packed = pack_padded_sequence(x, counts, batch_first=True, enforce_sorted=False)
            y, _ = pad_packed_sequence(self.lstm(packed)[0], batch_first=True)
        else:
            y, _ = self.lstm(x, lengths=counts)
        return y


class Pronouncer(nn.Module):
    """Training and scoring use only `loss` and `pronounce`."""

    def __init__(self, stock: bool = False) -> None:
        super().__init__()
        self.encoder = Encoder(stock)
        self.output = nn.Linear(2 * HIDDEN_SIZE, FRAMES_PER_LETTER * (BLANK + 1))

    def forward(self, letters: Tensor, counts: Tensor) -> Tensor:
        """Logits of shape (batch, frames, phonemes and blank)."""
        logits: Tensor = self.output(self.encoder(letters, counts))
        return logits.view(len(letters), -1, BLANK + 1)

    def loss(self, batch: Batch) -> Tensor:
        logits = self(batch.letters, batch.letter_counts)
        return nn.functional.ctc_loss(
            logits.log_softmax(-1).transpose(0, 1),
            batch.phonemes,
            batch.letter_counts * FRAMES_PER_LETTER,
            batch.phoneme_counts,
            blank=BLANK,
            zero_infinity=True,  # A few abbreviations ("www") need more frames still.
        )

    @torch.inference_mode()
    def pronounce(self, letters: Tensor, counts: Tensor) -> list[Pronunciation]:
        paths = self(letters, counts).argmax(-1).tolist()
        return [
            tuple(symbol for symbol, _ in groupby(path[:frames]) if symbol != BLANK)
            for path, frames in zip(paths, (counts * FRAMES_PER_LETTER).tolist(), strict=True)
        ]
