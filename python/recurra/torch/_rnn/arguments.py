"""The arguments of the recurrent operation, in the order in which `_core` reads them.

A call is a `Network` and one flat tuple of tensors, with None for any that is absent: the fields of
`Inputs`, then `WEIGHT_NAMES` for each direction of each layer. Its results are those of the output,
h_n, c_n and the reserve that it has, in that order.
"""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from recurra import _core
from recurra.torch._dispatch import stand_ins

Tensors = tuple[Tensor | None, ...]

WEIGHT_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr")


class Network(NamedTuple):
    cell: str  # "tanh", "relu", "lstm" or "gru"
    input_size: int
    hidden_size: int
    num_layers: int
    bidirectional: bool
    proj_size: int
    skip_input: bool
    cell_min: float
    cell_max: float
    dropout: float
    # "time_major", "batch_major" or "packed"; or "step" for a cell, whose input has no time axis,
    # whose states have no layer axis, and which has no output beside them.
    layout: str

    @property
    def directions(self) -> int:
        return 2 if self.bidirectional else 1

    @property
    def state_sizes(self) -> list[int]:
        """The widths of h and, for an LSTM, c."""
        widths = [self.proj_size or self.hidden_size]
        return [*widths, self.hidden_size] if self.cell == "lstm" else widths


class Inputs(NamedTuple):
    input: Tensor
    h_0: Tensor | None
    c_0: Tensor | None
    lengths: Tensor | None
    batch_sizes: Tensor | None
    resets: Tensor | None
    dropout_seeds: Tensor | None


INPUT_COUNT = len(Inputs._fields)


def split(tensors: Sequence[Tensor | None]) -> tuple[Inputs, Tensors]:
    """The inputs and the weights."""
    return Inputs._make(tensors[:INPUT_COUNT]), tuple(tensors[INPUT_COUNT:])


def check(network: Network, tensors: Tensors) -> None:
    """Runs the C validator on tensors that it cannot read: fake, wrapped, or on other devices."""
    inputs, weights = split(tensors)
    names = [*Inputs._fields, *WEIGHT_NAMES * (len(weights) // len(WEIGHT_NAMES))]
    device = inputs.input.device
    for name, tensor in zip(names, tensors, strict=True):
        if tensor is not None and tensor.device != device and name != "batch_sizes":
            raise _core.ArgumentError(f"{name} is on {tensor.device}; input is on {device}")
    if (examples := stand_ins(tensors)) is None:
        return
    counts = {
        name: tensor
        for name in ("lengths", "batch_sizes")
        if (tensor := getattr(inputs, name)) is not None
    }
    example_inputs, example_weights = split(examples)
    if all(type(tensor) is Tensor and tensor.is_cpu for tensor in counts.values()):
        try:
            return _core.rnn_check(
                network, example_inputs._replace(**counts) + example_weights, True
            )
        except _core.UnreadableTensorError:
            pass  # A transform has wrapped them.
    if network.layout == "packed" and inputs.h_0 is None:  # B is unknown, so these must wait.
        example_inputs = example_inputs._replace(c_0=None, dropout_seeds=None)
    _core.rnn_check(network, example_inputs + example_weights, False)
