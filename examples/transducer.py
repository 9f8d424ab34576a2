"""The part of a transducer that follows the encoder. Both examples use it."""

from typing import Any

import recurra.torch as rt
from torch import Tensor, nn

BLANK = 0
"""Labels count from 1. The blank is also the token that the predictor starts from."""
EMBEDDING_SIZE = 64


class TransducerHead(nn.Module):
    def __init__(self, encoder_size: int, size: int, vocabulary: int) -> None:
        super().__init__()
        self.from_encoder = nn.Linear(encoder_size, size)
        self.embedding = nn.Embedding(vocabulary, EMBEDDING_SIZE)
        self.predictor: Any = rt.LSTM(EMBEDDING_SIZE, size, batch_first=True)
        self.from_predictor = nn.Linear(size, size)
        self.output = nn.Linear(size, vocabulary)

    def embed(self, labels: Tensor) -> Tensor:
        """The predictor's input: the blank, and then each label."""
        embedded: Tensor = self.embedding(nn.functional.pad(labels, (1, 0), value=BLANK))
        return embedded

    def loss(self, frames: Tensor, frame_counts: Tensor, labels: Tensor, counts: Tensor) -> Tensor:
        """The mean over the utterances."""
        predicted, _ = self.predictor(self.embed(labels), lengths=counts + 1)
        return rt.joint_rnnt_loss(
            self.from_encoder(frames),
            self.from_predictor(predicted),
            self.output.weight,
            self.output.bias,
            labels,
            frame_counts,
            counts,
            blank=BLANK,
        )

    def decode(self, frames: Tensor, frame_counts: Tensor) -> list[list[int]]:
        return rt.rnnt_greedy_decode(
            self.from_encoder(frames),
            frame_counts,
            self.embedding,
            self.predictor,
            self.output.weight,
            self.output.bias,
            blank=BLANK,
            projection=self.from_predictor,
            max_symbols_per_frame=30,  # An encoder that sees ahead may learn to emit in bursts.
        ).tolist()
