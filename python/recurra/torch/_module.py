"""What our layers and cells share: options, weights, and calls left to torch.nn."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor, fx, nn
from torch.nn.utils import parametrize

from recurra import _core
from recurra.torch._dispatch import BACKEND_DEVICES
from recurra.torch._rnn import autocast, composite, onnx_export
from recurra.torch._rnn.arguments import Network, Tensors
from recurra.torch._rnn.autograd import is_ordinary_call, run, run_ordinary

CellClamp = float | tuple[float, float] | None

_is_dynamo_compiling = torch.compiler.is_dynamo_compiling


class RecurrentModule(nn.Module):
    """Comes before the torch.nn class among a module's bases.

    `accelerate` changes the class of modules that never ran our constructors, so whatever is not
    set by `_adopt` has its default on the class.
    """

    # The class that `accelerate` replaced by this one.
    _replaces: ClassVar[type[nn.Module]]

    skip_input: bool = False
    cell_clamp: tuple[float, float] | None = None
    # The attribute behind each of the operation's weights, or "" where there is none.
    _weight_slots: tuple[str, ...]
    _weight_names: frozenset[str]

    def _adopt(self) -> None:
        """Completes a module that torch.nn's constructor has set up."""

    def _network(self, layout: str) -> Network:
        raise NotImplementedError

    def _set_options(self, skip_input: bool, cell_clamp: CellClamp) -> None:
        self.skip_input = bool(skip_input)
        if cell_clamp is not None:
            low, high = (
                cell_clamp if isinstance(cell_clamp, Sequence) else (-cell_clamp, cell_clamp)
            )
            if not low < high:
                raise _core.ArgumentError(
                    f"cell_clamp is {cell_clamp}; expected a positive bound, or (low, high) with "
                    "low below high"
                )
            self.cell_clamp = (float(low), float(high))
        if self._has_options():
            _core.rnn_reserve_width(self._network("time_major"))  # Refuses a bad network now.

    def _has_options(self) -> bool:
        return self.skip_input or self.cell_clamp is not None

    def extra_repr(self) -> str:
        text = super().extra_repr()
        if self.skip_input:
            text += ", skip_input=True"
        return text if self.cell_clamp is None else f"{text}, cell_clamp={self.cell_clamp}"

    def _current_weights(self) -> Iterable[Tensor | None]:
        """Looked up on every call, since pruning, weight norm and the like replace them."""
        if not _is_dynamo_compiling():
            names, parameters = self._weight_names, self._parameters
            if parameters.keys() >= names and self.__dict__.keys().isdisjoint(names):
                # Ten times as fast as Module.__getattr__. An empty slot is no key, so gives None.
                return map(parameters.get, self._weight_slots)
        return [getattr(self, name) if name else None for name in self._weight_slots]

    def _shortcut(self, layout: str, rank: int, input: Tensor, hx: Any) -> Any:
        """The results of the commonest call, or None to take the general path.

        That path costs as much as a small step does, which counts where a Python loop runs steps.
        """
        if not (is_ordinary_call() and type(input) is Tensor and input.is_cpu):
            return None
        network = self._network(layout)
        if network.dropout or input.dim() != rank:
            return None
        h_0, c_0 = split_state(hx) if network.cell == "lstm" else (hx, None)
        tensors = (input, h_0, c_0, None, None, None, None, *self._current_weights())
        return run_ordinary(network, tensors)

    def _kernels_cannot_serve(self, input: Tensor) -> bool:
        """Whether this is a call that torch.nn would serve, and that must be made of its operators.

        Input that disagrees with the weights is not, and goes on to be refused by name.
        """
        if torch._C._is_tracing() or onnx_export.is_active():
            return True
        if (input.is_cpu or input.device.type in BACKEND_DEVICES) and not input.is_complex():
            return False
        weight = getattr(self, self._weight_slots[1])
        return (
            weight is not None
            and weight.device == input.device
            and weight.is_complex() == input.is_complex()
        )

    def _compute(self, network: Network, tensors: Tensors, use_kernels: bool) -> Sequence[Tensor]:
        operation = run if use_kernels else _run_without_kernels
        if torch._C._is_any_autocast_enabled():
            return autocast.call(operation, network, tensors)
        return operation(network, tensors)

    def _call_on_other(self, input: object, hx: object, **options: object) -> Any:
        """Stays one node under `torch.fx`, as torch.nn's modules do, and refuses all else."""
        if not isinstance(input, fx.Proxy) or not isinstance(input.tracer, fx.Tracer):
            raise _core.ArgumentTypeError(
                f"input is a {type(input).__name__}; expected a torch.Tensor"
            )
        given = {name: value for name, value in options.items() if value is not None}
        path = input.tracer.path_of_module(self)
        return input.tracer.create_proxy("call_module", path, (input, hx), given)

    def __prepare_scriptable__(self) -> nn.Module:
        """Gives `torch.jit.script` the torch.nn module that shares our parameters and hooks."""
        if self._has_options():
            raise NotImplementedError("TorchScript cannot compile skip_input or cell_clamp")
        if type(self).forward.__module__.split(".")[0] != "recurra":
            return self
        twin = object.__new__(self._replaces)
        twin.__dict__.update(self.__dict__)
        if parametrize.is_parametrized(self):
            twin.__class__ = with_base(type(self), self._replaces)
        return twin


def _run_without_kernels(network: Network, tensors: Tensors) -> Sequence[Tensor]:
    if torch._C._is_tracing():
        raise NotImplementedError(
            "torch.jit.trace cannot record lengths, resets, skip_input or cell_clamp; "
            "use torch.export"
        )
    if onnx_export.is_active() and onnx_export.can_express(network, tensors):
        return onnx_export.forward(network, tensors)
    return composite.checked_forward(network, tensors)


def with_base(parametrized: type, base: type) -> type:
    """The class that `register_parametrization` made, had it started from `base`."""
    return type(parametrized.__name__, (base,), dict(vars(parametrized)))


def split_state(hx: object) -> tuple[Tensor | None, Tensor | None]:
    """An LSTM's (h_0, c_0)."""
    if hx is None:
        return None, None
    if isinstance(hx, Tensor) and hx.dim() == 4:
        hx = hx.unbind()  # torch.nn takes the two stacked, beside a packed batch.
    if isinstance(hx, (tuple, list)) and len(hx) == 2:
        return hx[0], hx[1]
    size = f" of {len(hx)}" if isinstance(hx, (tuple, list)) else ""
    raise _core.ArgumentTypeError(f"hx is a {type(hx).__name__}{size}; expected a pair (h_0, c_0)")


def add_batch_axis(name: str, tensor: Tensor | None, rank: int, axis: int) -> Tensor | None:
    """For a tensor that accompanies unbatched input, and should have `rank` axes."""
    if not isinstance(tensor, Tensor):
        return tensor
    if tensor.dim() != rank:
        raise _core.ArgumentError(
            f"{name} is {list(tensor.shape)}; expected a {rank}-D tensor for unbatched input"
        )
    return tensor.unsqueeze(axis)
