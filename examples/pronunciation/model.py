"""A transducer from letters to phonemes, on Recurra and on stock PyTorch."""

from typing import Any

import recurra.torch as rt
import torch
import torchaudio
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from examples.pronunciation.data import LETTERS, PHONEMES, Batch, Pronunciation
from examples.transducer import BLANK, EMBEDDING_SIZE, TransducerHead

HIDDEN_SIZE = 128


class Pronouncer(nn.Module):
    """A bidirectional LSTM reads the word, and a one-way LSTM the phonemes so far."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(len(LETTERS), EMBEDDING_SIZE)
        self.encoder: nn.Module = rt.LSTM(
            EMBEDDING_SIZE, HIDDEN_SIZE, num_layers=2, bidirectional=True, batch_first=True
        )
        self.head = TransducerHead(2 * HIDDEN_SIZE, HIDDEN_SIZE, vocabulary=len(PHONEMES) + 1)

    def loss(self, batch: Batch) -> Tensor:
        frames, _ = self.encoder(self.embedding(batch.letters), lengths=batch.letter_counts)
        return self.head.loss(frames, batch.letter_counts, batch.phonemes + 1, batch.phoneme_counts)

    @torch.inference_mode()
    def pronounce(self, letters: Tensor, counts: Tensor) -> list[Pronunciation]:
        frames, _ = self.encoder(self.embedding(letters), lengths=counts)
        return [tuple(label - 1 for label in row) for row in self.head.decode(frames, counts)]


class StockPronouncer(Pronouncer):
    """The same weights from the same seed, trained with `torch.nn` and torchaudio."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = _stock_lstm(self.encoder)
        self.head.predictor = _stock_lstm(self.head.predictor)

    def loss(self, batch: Batch) -> Tensor:
        head, labels = self.head, batch.phonemes + 1
        frames = _run_packed(self.encoder, self.embedding(batch.letters), batch.letter_counts)
        predicted = _run_packed(head.predictor, head.embed(labels), batch.phoneme_counts + 1)
        joint = head.from_encoder(frames)[:, :, None] + head.from_predictor(predicted)[:, None]
        loss: Tensor = torchaudio.functional.rnnt_loss(
            head.output(joint.relu_()),
            labels.int(),
            batch.letter_counts.int(),
            batch.phoneme_counts.int(),
            blank=BLANK,
        )
        return loss


def _stock_lstm(ours: Any) -> nn.LSTM:
    sizes = (ours.input_size, ours.hidden_size, ours.num_layers)
    stock = nn.LSTM(*sizes, bidirectional=ours.bidirectional, batch_first=True)
    stock.load_state_dict(ours.state_dict())
    return stock


def _run_packed(lstm: nn.Module, steps: Tensor, counts: Tensor) -> Tensor:
    packed = pack_padded_sequence(steps, counts, batch_first=True, enforce_sorted=False)
    return pad_packed_sequence(lstm(packed)[0], batch_first=True)[0]
