"""The kernels' dropout, for code made of PyTorch operators."""

from typing import Any

import torch
from torch import Tensor

from recurra import _core
from recurra.torch._dispatch import LIBRARY
from recurra.torch._rnn.arguments import Inputs, Network

LIBRARY.define(
    "rnn_dropout_mask(Tensor seeds, int layer, SymInt steps, int width, float dropout) -> Tensor"
)


def _read_mask(seeds: Tensor, layer: int, steps: int, width: int, dropout: float) -> Tensor:
    """Gives [steps, B, width], true where an element is kept.

    A mask depends only on the seed, layer, step and feature. So it is the output of a ReLU network
    whose layer `layer` gives ones and whose next layer copies its input, and the generator need
    not be written a second time.
    """
    identity = torch.eye(width, dtype=torch.float32, device=seeds.device)
    zeros, ones = torch.zeros_like(identity), identity.new_ones(width)
    weights = (zeros, zeros, ones, None, None) * (layer + 1) + (identity, zeros, None, None, None)
    probe = Network("relu", width, width, layer + 2, False, 0, False, 0, 0, dropout, "time_major")
    inputs = Inputs(ones.expand(steps, len(seeds), width), None, None, None, None, None, seeds)
    output: Tensor = _core.rnn_forward(probe, inputs + weights, False, torch.get_num_threads())[0]
    return output > 0


def _mask_shape(seeds: Tensor, layer: int, steps: int, width: int, dropout: float) -> Tensor:
    return seeds.new_empty((steps, seeds.shape[0], width), dtype=torch.bool)


def _map_mask(info: Any, in_dims: Any, seeds: Tensor, *options: Any) -> tuple[Tensor, int]:
    seeds = seeds.movedim(in_dims[0], 0)
    return torch.ops.recurra.rnn_dropout_mask(seeds.flatten(), *options).unflatten(
        1, seeds.shape
    ), 1


LIBRARY.impl("rnn_dropout_mask", _read_mask, "CompositeExplicitAutograd")
torch.library.register_fake("recurra::rnn_dropout_mask", _mask_shape, lib=LIBRARY)
torch.library.register_vmap("recurra::rnn_dropout_mask", _map_mask, lib=LIBRARY)


def drop(output: Tensor, seeds: Tensor, layer: int, dropout: float) -> Tensor:
    """Applies to a layer's time-major output the mask that the kernels give it."""
    steps, _, width = output.shape
    kept: Tensor = torch.ops.recurra.rnn_dropout_mask(seeds, layer, steps, width, dropout)
    return output * kept * (1 / (1 - dropout) if dropout < 1 else 0.0)
