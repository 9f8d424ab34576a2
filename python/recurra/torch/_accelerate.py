"""Moves an existing model onto Recurra's kernels."""

from functools import cache
from typing import Any, TypeVar

from torch import nn
from torch.nn.utils import parametrize

from recurra import _core
from recurra.torch._cells import GRUCell, LSTMCell, RNNCell
from recurra.torch._layers import GRU, LSTM, RNN
from recurra.torch._module import RecurrentModule, with_base

Model = TypeVar("Model", bound=nn.Module)

_REPLACEMENTS: tuple[type[RecurrentModule], ...] = (RNN, LSTM, GRU, RNNCell, LSTMCell, GRUCell)


def accelerate(model: Model) -> Model:
    """Switches the recurrent modules of torch.nn in `model` to ours, in place, and returns it.

    Only their class changes, to a subclass of what it was. Parameters, hooks and references to the
    modules stay, so optimizers made earlier go on working. A subclass that has its own `forward`
    is left alone.
    """
    if not isinstance(model, nn.Module):
        raise _core.ArgumentTypeError(
            f"model is a {type(model).__name__}; expected a torch.nn.Module"
        )
    for module in model.modules():
        if not isinstance(module, (nn.RNNBase, nn.RNNCellBase)):
            continue
        current = type(module)
        is_parametrized = parametrize.is_parametrized(module)
        replacement = _accelerated_class(current.__bases__[0] if is_parametrized else current)
        if replacement is not None:
            # `remove_parametrizations` expects to find its own class on top.
            module.__class__ = with_base(current, replacement) if is_parametrized else replacement
            replacement._adopt(module)  # type: ignore[arg-type]
    return model


@cache
def _accelerated_class(original: type[nn.Module]) -> type[RecurrentModule] | None:
    for ours in _REPLACEMENTS:
        if original is ours._replaces:
            return ours
        if issubclass(original, ours._replaces) and original.forward is ours._replaces.forward:
            members = {"_replaces": original, "__reduce__": _reduce, "__module__": __name__}
            return type(original.__name__, (original, ours), members)
    return None


def _reduce(module: Any) -> tuple[Any, ...]:
    """A class made above has no name that pickle could look up, but the one it came from has."""
    return _new_accelerated, (module._replaces,), module.__getstate__()


def _new_accelerated(original: type) -> RecurrentModule:
    accelerated = _accelerated_class(original)
    assert accelerated is not None
    return object.__new__(accelerated)
