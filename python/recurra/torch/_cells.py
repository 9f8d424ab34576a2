"""RNNCell, LSTMCell and GRUCell."""

from typing import Any

import torch
from torch import Tensor, nn

from recurra import _core
from recurra.torch._module import CellClamp, RecurrentModule, add_batch_axis, split_state
from recurra.torch._rnn.arguments import Network


class Cell(RecurrentModule, nn.RNNCellBase):
    _weight_slots = ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "")
    _weight_names = frozenset(filter(None, _weight_slots))

    def _adopt(self) -> None:
        # torch.nn's cells take NumPy integers, which Dynamo would trace as tensors.
        self.input_size, self.hidden_size = int(self.input_size), int(self.hidden_size)

    def _set_options(self, skip_input: bool, cell_clamp: CellClamp) -> None:
        self._adopt()
        super()._set_options(skip_input, cell_clamp)
        if skip_input:
            self.register_parameter("weight_ih", None)

    def _cell(self) -> str:
        raise NotImplementedError

    def _network(self, layout: str) -> Network:
        cell_min, cell_max = self.cell_clamp or (0.0, 0.0)
        return Network(
            self._cell(),
            self.input_size,
            self.hidden_size,
            1,
            False,
            0,
            self.skip_input,
            cell_min,
            cell_max,
            0.0,
            layout,
        )

    def _run(self, input: Tensor, hx: Any) -> Any:
        if (states := self._shortcut("step", 2, input, hx)) is not None:
            return (states[0], states[1]) if len(states) == 2 else states[0]
        if not isinstance(input, Tensor):
            return self._call_on_other(input, hx)
        use_kernels = not self._kernels_cannot_serve(input)
        if not use_kernels and not self._has_options():
            return super().forward(input, hx)

        network = self._network("step")
        is_lstm = network.cell == "lstm"
        h_0, c_0 = split_state(hx) if is_lstm else (hx, None)
        rank = input.dim()
        if rank == 1:
            input = input.unsqueeze(0)
            h_0 = add_batch_axis("h_0", h_0, rank=1, axis=0)
            c_0 = add_batch_axis("c_0", c_0, rank=1, axis=0)
        elif rank != 2:
            raise _core.ArgumentError(f"input is {list(input.shape)}; expected a 1-D or 2-D tensor")
        if hx is None and torch._C._is_any_autocast_enabled():
            # As in torch.nn, a loop that starts from float32 input carries a float32 state.
            h_0 = input.new_zeros(input.shape[0], self.hidden_size)
            c_0 = h_0 if is_lstm else None

        tensors = (input, h_0, c_0, None, None, None, None, *self._current_weights())
        states = self._compute(network, tensors, use_kernels)
        if rank == 1:
            states = [state.squeeze(0) for state in states]
        return (states[0], states[1]) if is_lstm else states[0]


class RNNCell(Cell, nn.RNNCell):
    """`torch.nn.RNNCell` on Recurra's kernels. See `LSTM` for `skip_input`."""

    _replaces = nn.RNNCell

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Any = None,
        dtype: Any = None,
        *,
        skip_input: bool = False,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, nonlinearity, device, dtype)
        self._set_options(skip_input, None)

    def _cell(self) -> str:
        if self.nonlinearity not in ("tanh", "relu"):
            raise _core.ArgumentError(
                f"nonlinearity is {self.nonlinearity!r}; expected 'tanh' or 'relu'"
            )
        return self.nonlinearity

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        state: Tensor = self._run(input, hx)
        return state


class GRUCell(Cell, nn.GRUCell):
    """`torch.nn.GRUCell` on Recurra's kernels. See `LSTM` for `skip_input`."""

    _replaces = nn.GRUCell

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        skip_input: bool = False,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, device, dtype)
        self._set_options(skip_input, None)

    def _cell(self) -> str:
        return "gru"

    def forward(self, input: Tensor, hx: Tensor | None = None) -> Tensor:
        state: Tensor = self._run(input, hx)
        return state


class LSTMCell(Cell, nn.LSTMCell):
    """`torch.nn.LSTMCell` on Recurra's kernels. See `LSTM` for `skip_input` and `cell_clamp`."""

    _replaces = nn.LSTMCell

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
        *,
        skip_input: bool = False,
        cell_clamp: CellClamp = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias, device, dtype)
        self._set_options(skip_input, cell_clamp)

    def _cell(self) -> str:
        return "lstm"

    def forward(
        self, input: Tensor, hx: tuple[Tensor, Tensor] | None = None
    ) -> tuple[Tensor, Tensor]:
        states: tuple[Tensor, Tensor] = self._run(input, hx)
        return states
