"""torch.nn's recurrent operators become `recurra::rnn`, and that becomes a packed call."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx
from tvm import relax
from tvm.relax.frontend import torch as frontend

import recurra.torch  # noqa: F401 - It defines the operator.
from recurra.torch._rnn.arguments import WEIGHT_NAMES, Network, split
from recurra.torch._rnn.operators import from_operator, to_operator

_aten = torch.ops.aten
_OPERATORS = {"tanh": _aten.rnn_tanh, "relu": _aten.rnn_relu, "lstm": _aten.lstm, "gru": _aten.gru}
"""In the order of the C API's `recurra_cell`."""


def import_program(
    program: torch.export.ExportedProgram,
    *,
    custom_convert_map: Mapping[str, Callable[..., Any]] | None = None,
    run_ep_decomposition: bool = True,
    **options: Any,
) -> Any:
    table: Any = torch.export.default_decompositions() if run_ep_decomposition else {}
    for cell, operator in _OPERATORS.items():
        table[operator.input] = partial(_as_our_operator, cell)
        table[operator.data] = _refuse_packed
    program = program.run_decompositions(table)
    for node in program.graph.find_nodes(op="call_function", target=torch.ops.recurra.rnn.default):
        network = from_operator(node.args)[0]
        if network.layout == "packed":
            _refuse_packed()
        if network.dropout:
            raise NotImplementedError("dropout is active; call eval() before exporting the model")
    return frontend.from_exported_program(
        program,
        custom_convert_map={
            "rnn.default": _convert,
            "select.int": _select,
            **(custom_convert_map or {}),
        },
        run_ep_decomposition=False,
        **options,
    )


def _refuse_packed(*_: object) -> None:
    raise NotImplementedError("TVM has no PackedSequence; give recurra.torch's layers `lengths`")


def _as_our_operator(
    cell: str,
    input: Tensor,
    hx: Any,
    params: Sequence[Tensor],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Tensor, ...]:
    h_0, c_0 = hx if cell == "lstm" else (hx, None)
    each = len(params) // (num_layers * (2 if bidirectional else 1))
    projects = each % 2 == 1
    weights: list[Tensor | None] = []
    for first in range(0, len(params), each):
        own = params[first : first + each]
        weights += [
            *own[:2],
            *(own[2:4] if has_biases else (None, None)),
            own[-1] if projects else None,
        ]
    network = Network(
        cell=cell,
        input_size=params[0].shape[1],
        hidden_size=(h_0 if c_0 is None else c_0).shape[2],
        num_layers=num_layers,
        bidirectional=bidirectional,
        proj_size=h_0.shape[2] if projects else 0,
        skip_input=False,
        cell_min=0.0,
        cell_max=0.0,
        dropout=dropout if train and num_layers > 1 else 0.0,
        layout="batch_major" if batch_first else "time_major",
    )
    tensors = (input, h_0, c_0, None, None, None, None, *weights)
    return tuple(torch.ops.recurra.rnn(*to_operator(network, tensors), False))


def _select(node: fx.Node, importer: Any) -> Any:
    """TVM's own converter reads out of bounds at a negative index, as in `h[-1]` and `y[:, -1]`."""
    x, axis, index = importer.retrieve_args(node)
    index = relax.const(index, "int64") if isinstance(index, int) else index
    return importer.block_builder.emit(relax.op.take(x, index, axis, mode="wrap"))


def _convert(node: fx.Node, importer: Any) -> list[Any]:
    """bindings/tvm/rnn.cc lists the arguments."""
    network, tensors, _ = from_operator(importer.retrieve_args(node))
    inputs: Any
    inputs, weights = split(tensors)
    emit = importer.block_builder.emit
    x, *states = inputs.input, inputs.h_0, inputs.c_0
    if single_step := network.layout == "step":
        x, *states = (t if t is None else emit(relax.op.expand_dims(t, 0)) for t in (x, *states))

    batch_first = network.layout == "batch_major"
    first, second, _ = x.ty.shape
    entries = len(weights) // len(WEIGHT_NAMES)
    shapes = [(first, second, network.directions * network.state_sizes[0])]
    shapes += [(entries, first if batch_first else second, size) for size in network.state_sizes]
    types = [
        relax.TensorType(shape, (x if like is None else like).ty.dtype)
        for shape, like in zip(shapes, (x, *states), strict=False)
    ]
    settings = (
        list(_OPERATORS).index(network.cell),
        network.input_size,
        network.hidden_size,
        network.num_layers,
        network.proj_size,
        int(network.bidirectional),
        int(network.skip_input),
        int(batch_first),
    )
    bounds = (relax.const(bound, "float64") for bound in (network.cell_min, network.cell_max))
    absent = emit(relax.op.null_value())
    given = (x, *states, inputs.lengths, inputs.resets, *weights)
    arguments = [relax.ShapeExpr(settings), *bounds, *(absent if t is None else t for t in given)]
    call = emit(relax.call_dps_packed("recurra.rnn", arguments, types))
    results = [emit(call[index]) for index in range(len(types))]
    return [emit(relax.op.squeeze(state, [0])) for state in results[1:]] if single_step else results
