"""Flax NNX modules for stacks of recurrent layers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
from flax import nnx
from jax import Array, lax, tree
from jax.typing import DTypeLike

from recurra import weights
from recurra.jax._flat import checked_nonlinearity
from recurra.jax._params import State, apply, init_params

__all__ = ["GRU", "LSTM", "RNN", "Recurrent", "from_flax"]


class Recurrent(nnx.Module):
    """`recurra.jax.apply` with its parameters, which are in `params` under PyTorch's names.

    Args:
        dtype: The type to compute in. By default, the common type of the input and the parameters.
        rngs: Its `dropout` stream draws the masks, if a call brings none of its own.
    """

    def __init__(
        self,
        cell: str,
        params: Mapping[str, Array],
        *,
        time_major: bool = False,
        reverse: bool = False,
        dropout: float = 0.0,
        dtype: DTypeLike | None = None,
        precision: lax.PrecisionLike = None,
        rngs: nnx.Rngs | None = None,
    ) -> None:
        self.cell = cell
        self.params = nnx.Dict({name: nnx.Param(jnp.asarray(a)) for name, a in params.items()})
        self.time_major = time_major
        self.reverse = reverse
        self.dropout = dropout
        self.dtype = dtype
        self.precision = precision
        self.deterministic = False  # `eval()` and `train()` set it.
        self.rngs = nnx.data(rngs["dropout"].fork() if dropout and rngs is not None else None)

    def set_view(self, deterministic: bool | None = None) -> None:
        """Lets `nnx.view` turn dropout off and on.

        Args:
            deterministic: Whether dropout is off.
        """
        if deterministic is not None:
            self.deterministic = deterministic

    def __call__(
        self,
        x: Array,
        state: State = None,
        *,
        lengths: Array | Sequence[int] | None = None,
        resets: Array | None = None,
        deterministic: bool | None = None,
        rngs: nnx.Rngs | None = None,
    ) -> tuple[Array, State]:
        """The output and the final state: h, or (h, c) for an LSTM."""
        params = {name: param[...] for name, param in self.params.items()}
        dtype = jnp.result_type(x, *params.values()) if self.dtype is None else self.dtype
        params, x = tree.map(lambda array: jnp.asarray(array, dtype), (params, x))
        is_off = self.deterministic if deterministic is None else deterministic
        dropout = 0.0 if is_off else self.dropout
        stream = self.rngs if rngs is None else rngs["dropout"] if dropout else None
        return apply(
            self.cell,
            params,
            x,
            state,
            lengths=lengths,
            resets=resets,
            time_major=self.time_major,
            reverse=self.reverse,
            dropout=dropout,
            key=stream() if dropout and stream is not None else None,
            precision=self.precision,
        )


class _Initialised(Recurrent):
    """Draws its own parameters. Further options are those of `Recurrent`."""

    def __init__(
        self,
        in_features: int,
        hidden_features: int,
        num_layers: int = 1,
        *,
        bidirectional: bool = False,
        use_bias: bool = True,
        projection_size: int = 0,
        param_dtype: DTypeLike = jnp.float32,
        rngs: nnx.Rngs,
        **options: Any,
    ) -> None:
        sizes = in_features, hidden_features, num_layers, bidirectional
        params = init_params(
            rngs.params(),
            self.cell,
            *sizes,
            bias=use_bias,
            projection_size=projection_size,
            dtype=param_dtype,
        )
        super().__init__(self.cell, params, rngs=rngs, **options)


class LSTM(_Initialised):
    """LSTM layers. The state is (h, c), where Flax's carry is (c, h)."""

    cell = "lstm"


class GRU(_Initialised):
    """GRU layers, whose reset gate acts after the recurrent product, as Flax's does."""

    cell = "gru"


class RNN(_Initialised):
    """Elman layers, with the nonlinearity "tanh" or "relu"."""

    def __init__(self, *sizes: int, nonlinearity: str = "tanh", **options: Any) -> None:
        self.cell = checked_nonlinearity(nonlinearity)
        super().__init__(*sizes, **options)


def from_flax(source: Any, variables: Mapping[str, Any] | None = None, **options: Any) -> Recurrent:
    """A module with the weights of one of Flax's cells, an `RNN` or a `Bidirectional`.

    Args:
        source: An NNX module, or a list of them that each feed the next; or a linen module, with
            its `variables`.
        options: Those of `Recurrent`.
    """
    layers = source if isinstance(source, Sequence) else [source]
    stack = weights.join_layers([weights.from_flax(layer, variables) for layer in layers])
    architecture = stack.architecture
    architecture.require_only("recurra.jax", "num_layers", "direction")
    reverse = architecture.direction == "reverse"
    if reverse:  # PyTorch's names have no word for it.
        stack = replace(stack, architecture=replace(architecture, direction="forward"))
    options = {"time_major": not stack.batch_first, "reverse": reverse} | options
    return Recurrent(architecture.cell, weights.to_torch(stack), **options)
