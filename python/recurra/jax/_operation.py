"""What every operation does on its way to the primitive: checks, and explicit shardings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.sharding import NamedSharding
from jax.typing import ArrayLike

from recurra import _core
from recurra.jax._call import RESERVE, Call, Shape, Tensor
from recurra.jax._primitive import bind, on_mesh, spec_along


class Input(NamedTuple):
    name: str
    """As the C API has it."""
    value: Array | None
    batch_axis: int | None


class Output(NamedTuple):
    shape: Shape
    dtype: Any
    batch_axis: int
    is_required: bool = False


def compute_type(dtype: Any) -> Any:
    return jnp.float64 if dtype == jnp.float64 else jnp.float32


def as_counts(values: ArrayLike | Sequence[int]) -> Array:
    """Integers of any width, as int32 or int64. Other types are left for the check to refuse."""
    array = jnp.asarray(values)
    is_other_integer = jnp.issubdtype(array.dtype, jnp.integer) and array.dtype.name != "int32"
    return array.astype(int) if is_other_integer else array


def dropout_seeds(key: Array | None, dropout: float, batch_size: Any) -> Array | None:
    """One for each sequence, so that its mask is the same however the batch is sharded."""
    if not 0 < dropout <= 1:  # The check refuses a value that is no probability.
        return None
    if key is None:
        raise ValueError(f"dropout is {dropout}, so it needs a key; pass key=, or dropout=0")
    return lax.bitcast_convert_type(jax.random.bits(key, (batch_size,), jnp.uint32), jnp.int32)


def allows_tf32(precision: lax.PrecisionLike) -> bool:
    """Whether a GPU may round the factors of float32 products. It never goes below TF32."""
    level = precision_level(precision)
    return level is None or level in (lax.Precision.HIGH, lax.Precision.DEFAULT)


def precision_level(precision: Any) -> lax.Precision | None:
    """The given precision, or else JAX's default. A named algorithm counts as the highest."""
    if precision is None:
        precision = jax.default_matmul_precision.value
    if isinstance(precision, tuple | list):
        precision = precision[0]
    if precision is None:
        return None
    is_algorithm = isinstance(precision, lax.DotAlgorithm | lax.DotAlgorithmPreset)
    if is_algorithm or precision in lax.DotAlgorithmPreset.__members__:
        return lax.Precision.HIGHEST
    return lax.Precision(precision)


@dataclass(frozen=True)
class Operation:
    name: str
    attributes: Mapping[str, int | float | str]
    inputs: Sequence[Input]
    first_input: int
    """The number of the first input, which follows those of the reserve and the outputs."""

    def _present(self) -> list[tuple[int, str, Array, int | None]]:
        numbered = enumerate(self.inputs, self.first_input)
        return [(n, name, value, axis) for n, (name, value, axis) in numbered if value is not None]

    def check(self, renames: Mapping[str, str]) -> int:
        """Gives the reserve's width. `renames` has the caller's words for the C API's.

        A symbolic size passes for 1 here, and is checked when the call runs.
        """
        tensors = [
            (
                2 * n,
                name,
                x.dtype.name,
                [1 if jax.export.is_symbolic_dim(s) else s for s in x.shape],
            )
            for n, name, x, _ in self._present()
        ]
        try:
            return _core.xla_check(self.name, dict(self.attributes), tensors)
        except _core.ArgumentError as error:
            message = str(error)
            for theirs, ours in renames.items():
                message = re.sub(rf"\b{theirs}\b", ours, message)
            raise type(error)(message) from None

    def run(self, outputs: Sequence[Output], reserve: Output) -> list[Array]:
        present = self._present()
        results = tuple(
            Tensor.of(n, output.batch_axis, output.shape, output.dtype)
            for n, output in enumerate(outputs, RESERVE + 1)
        )
        # Integers, since `jax_debug_nans` would trip on the rows that the kernels leave unwritten.
        words = jnp.int64 if reserve.dtype == jnp.float64 else jnp.int32
        call = Call(
            self.name,
            tuple(self.attributes.items()),
            reserve=Tensor.of(RESERVE, reserve.batch_axis, reserve.shape, words),
            operands=tuple(Tensor.of(n, axis, x.shape, x.dtype) for n, _, x, axis in present),
            results=results,
            required=tuple(compress(results, (output.is_required for output in outputs))),
        )
        return _bind_on_shards(call, [value for _, _, value, _ in present])


def _bind_on_shards(call: Call, operands: Sequence[Array]) -> list[Array]:
    """On a mesh with explicit axes, types tell how the batch is sharded, and results follow it."""
    types = list(map(jax.typeof, operands))
    specs = [each.sharding.spec for each in types]
    used_axes = frozenset(jax.tree.leaves([tuple(spec) for spec in specs]))
    if not used_axes:
        return bind(call, operands)
    pairs = zip(specs, call.operands, strict=True)
    of_batch = (spec[tensor.batch_axis] for spec, tensor in pairs if tensor.batch_axis is not None)
    mesh, mesh_axes = on_mesh(types).sharding.mesh, next(filter(None, of_batch), None)
    specs = [spec_along(tensor.batch_axis, mesh_axes) for tensor in call.operands]
    on_shards: Any = jax.shard_map(
        lambda shards: bind(call, shards),
        mesh=mesh,
        in_specs=(specs,),
        out_specs=[spec_along(tensor.batch_axis, mesh_axes) for tensor in call.results],
        axis_names=used_axes,
    )
    return list(on_shards(jax.reshard(list(operands), [NamedSharding(mesh, s) for s in specs])))
