"""RNN, LSTM and GRU."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from recurra import _core
from recurra.torch._dispatch import is_intercepted
from recurra.torch._dynamo import allow_tracing
from recurra.torch._module import CellClamp, RecurrentModule, add_batch_axis, split_state
from recurra.torch._rnn import onnx_export
from recurra.torch._rnn.arguments import WEIGHT_NAMES, Inputs, Network

Steps = TypeVar("Steps", Tensor, PackedSequence)
Lengths = Tensor | Sequence[int] | int | None
Resets = Tensor | PackedSequence | None

_CELLS = {"RNN_TANH": "tanh", "RNN_RELU": "relu", "LSTM": "lstm", "GRU": "gru"}


class Layer(RecurrentModule, nn.RNNBase):
    def _adopt(self) -> None:
        self._weight_names = present = frozenset(self._flat_weights_names)
        suffixes = ("", "_reverse") if self.bidirectional else ("",)
        names = (
            f"{weight}_l{layer}{suffix}"
            for layer in range(self.num_layers)
            for suffix in suffixes
            for weight in WEIGHT_NAMES
        )
        self._weight_slots = tuple(name if name in present else "" for name in names)

    def _set_options(self, skip_input: bool, cell_clamp: CellClamp) -> None:
        super()._set_options(skip_input, cell_clamp)
        if skip_input:
            for names in self._all_weights[: 2 if self.bidirectional else 1]:
                weight_ih = names.pop(0)
                self._flat_weights_names.remove(weight_ih)
                delattr(self, weight_ih)
            self._init_flat_weights()
        self._adopt()

    def flatten_parameters(self) -> None:
        """Arranges the weights for cuDNN, which has no layout for our options."""
        if not self.skip_input:
            super().flatten_parameters()

    def _network(self, layout: str) -> Network:
        cell_min, cell_max = self.cell_clamp or (0.0, 0.0)
        return Network(
            _CELLS[self.mode],
            self.input_size,
            self.hidden_size,
            self.num_layers,
            bool(self.bidirectional),
            self.proj_size,
            self.skip_input,
            cell_min,
            cell_max,
            self.dropout if self.training and self.num_layers > 1 else 0.0,
            layout,
        )

    def _run(self, input: Any, hx: Any, lengths: Lengths, resets: Resets) -> Any:
        results = None
        if lengths is None and resets is None:
            results = self._shortcut(
                "batch_major" if self.batch_first else "time_major", 3, input, hx
            )
        if results is not None:
            return results[0], ((results[1], results[2]) if len(results) == 3 else results[1])

        data = input.data if isinstance(input, PackedSequence) else input
        if not isinstance(data, Tensor):
            return self._call_on_other(input, hx, lengths=lengths, resets=resets)
        use_kernels = not self._kernels_cannot_serve(data)
        if not use_kernels and lengths is None and resets is None and not self._has_options():
            # torch.nn's own export to ONNX fixes the length of some layers, and refuses others.
            as_nodes = data is input and not (self.training and self.dropout)
            if not (as_nodes and onnx_export.is_active()):
                return super().forward(input, hx)

        is_lstm = self.mode == "LSTM"
        h_0, c_0 = split_state(hx) if is_lstm else (hx, None)
        step_axis = 1 if self.batch_first and data.dim() == 3 else 0
        counts = None if lengths is None else _as_lengths(lengths, data, step_axis)
        if data is not input:
            run = self._run_packed
        elif data.dim() == 2:
            run = self._run_unbatched
        else:
            run = self._run_padded
        results = run(input, h_0, c_0, counts, resets, use_kernels)
        return results[0], ((results[1], results[2]) if is_lstm else results[1])

    def _run_padded(
        self, input: Any, h_0: Any, c_0: Any, lengths: Any, resets: Any, use_kernels: bool
    ) -> Sequence[Any]:
        network = self._network("batch_major" if self.batch_first else "time_major")
        seeds = None
        if network.dropout and input.dim() == 3:
            seeds = _draw_seeds(input.shape[0 if self.batch_first else 1], input)
        tensors = (input, h_0, c_0, lengths, None, resets, seeds, *self._current_weights())
        return self._compute(network, tensors, use_kernels)

    def _run_unbatched(
        self, input: Any, h_0: Any, c_0: Any, lengths: Any, resets: Any, use_kernels: bool
    ) -> Sequence[Any]:
        axis = 0 if self.batch_first else 1
        output, *states = self._run_padded(
            input.unsqueeze(axis),
            add_batch_axis("h_0", h_0, rank=2, axis=1),
            add_batch_axis("c_0", c_0, rank=2, axis=1),
            lengths.unsqueeze(0) if lengths is not None and lengths.dim() == 0 else lengths,
            add_batch_axis("resets", resets, rank=1, axis=axis),
            use_kernels,
        )
        return [output.squeeze(axis), *[state.squeeze(1) for state in states]]

    def _run_packed(
        self, input: Any, h_0: Any, c_0: Any, lengths: Any, resets: Any, use_kernels: bool
    ) -> Sequence[Any]:
        data, batch_sizes, order, inverse_order = input
        if isinstance(resets, PackedSequence):
            resets = resets.data
        network = self._network("packed")
        seeds = None
        if network.dropout:
            seeds = _draw_seeds(batch_sizes[0].item() if order is None else order.shape[0], data)
        h_0, c_0 = _reorder(h_0, order), _reorder(c_0, order)
        tensors = (data, h_0, c_0, lengths, batch_sizes, resets, seeds, *self._current_weights())
        output, *states = self._compute(network, tensors, use_kernels)
        if inverse_order is not None:
            states = [state.index_select(1, inverse_order) for state in states]
        return [PackedSequence(output, batch_sizes, order, inverse_order), *states]


allow_tracing(Layer)


def _as_lengths(lengths: Lengths, input: Tensor, step_axis: int | None = None) -> Tensor:
    """Lengths may be a list or an array, and may stay on the CPU, as for `pack_padded_sequence`."""
    if not isinstance(lengths, Tensor):
        try:
            lengths = torch.tensor(lengths, device="cpu")
        except (TypeError, ValueError, RuntimeError) as error:
            raise _core.ArgumentTypeError(f"lengths is not a list of integers: {error}") from None
        if lengths.numel() == 0:
            lengths = lengths.long()
    if input.is_cpu or not lengths.is_cpu:
        return lengths
    if step_axis is not None and input.is_cuda and input.dim() > 1 and not is_intercepted():
        _check_lengths(lengths, input.shape[step_axis])
    return lengths.to(input.device)


def _check_lengths(lengths: Tensor, steps: int) -> None:
    """While the host can still refuse them; a GPU could only give NaN."""
    probe = Network("tanh", 1, 1, 1, False, 0, False, 0, 0, 0, "time_major")
    one = torch.ones((1, 1), device="cpu")
    input = one.expand(steps, lengths.numel(), 1)
    inputs = Inputs(input, None, None, lengths.flatten(), None, None, None)
    with suppress(_core.UnreadableTensorError):  # A transform has wrapped them.
        _core.rnn_check(probe, (*inputs, one, one, None, None, None), True)


def _draw_seeds(batch_size: int, input: Tensor) -> Tensor:
    return torch.randint(torch.iinfo(torch.int64).max, (batch_size,), device=input.device)


def _reorder(state: Any, order: Tensor | None) -> Any:
    """A state that does not fit stays as it is, to be refused; selecting could make it fit."""
    if order is None or not isinstance(state, Tensor) or state.device != order.device:
        return state
    fits = state.dim() == 3 and state.shape[1] == order.shape[0]
    return state.index_select(1, order) if fits else state


class RNN(Layer, nn.RNN):
    """`torch.nn.RNN` on Recurra's kernels. See `LSTM` for `skip_input`, `lengths` and `resets`."""

    _replaces = nn.RNN

    def __init__(self, *args: Any, skip_input: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._set_options(skip_input, None)

    def forward(
        self,
        input: Steps,
        hx: Tensor | None = None,
        *,
        lengths: Lengths = None,
        resets: Resets = None,
    ) -> tuple[Steps, Tensor]:
        results: tuple[Steps, Tensor] = self._run(input, hx, lengths, resets)
        return results


class GRU(Layer, nn.GRU):
    """`torch.nn.GRU` on Recurra's kernels. See `LSTM` for `skip_input`, `lengths` and `resets`."""

    _replaces = nn.GRU

    def __init__(self, *args: Any, skip_input: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._set_options(skip_input, None)

    def forward(
        self,
        input: Steps,
        hx: Tensor | None = None,
        *,
        lengths: Lengths = None,
        resets: Resets = None,
    ) -> tuple[Steps, Tensor]:
        results: tuple[Steps, Tensor] = self._run(input, hx, lengths, resets)
        return results


class LSTM(Layer, nn.LSTM):
    """`torch.nn.LSTM` on Recurra's kernels, with its arguments and two more.

    Args:
        skip_input: The first layer has no `weight_ih`, and adds its input to every gate. Needs
            `input_size == hidden_size`.
        cell_clamp: Each new cell state is clamped to `(low, high)`, or to plus or minus one bound.
    """

    _replaces = nn.LSTM

    def __init__(
        self, *args: Any, skip_input: bool = False, cell_clamp: CellClamp = None, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs)
        self._set_options(skip_input, cell_clamp)

    def forward(
        self,
        input: Steps,
        hx: tuple[Tensor, Tensor] | None = None,
        *,
        lengths: Lengths = None,
        resets: Resets = None,
    ) -> tuple[Steps, tuple[Tensor, Tensor]]:
        """As `torch.nn.LSTM.forward`.

        Args:
            lengths: Each padded sequence's number of steps, from 0 to T, in any order. The output
                is 0 past a length, and the final state is the one after the last valid step.
            resets: A boolean mask shaped like the input without its last axis. True starts a new
                segment from a zero state; no state or gradient crosses into it.
        """
        results: tuple[Steps, tuple[Tensor, Tensor]] = self._run(input, hx, lengths, resets)
        return results
