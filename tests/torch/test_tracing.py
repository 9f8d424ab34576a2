"""The registered operators, under the compiler, export, modes and tensor subclasses."""

import io
import subprocess
import sys

import pytest
import recurra.torch as rt
import torch
from rnn_reference import (
    assert_matches,
    assert_same_bits,
    make_layer,
    random_state,
    run_with_gradients,
    tensors_of,
)
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.nn.utils.rnn import pack_padded_sequence
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode

INPUT = torch.linspace(-2, 2, 60).view(5, 3, 4)


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


class RecordedCalls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "recurra":
            self.calls.append((operator, args))
        return operator(*args, **(kwargs or {}))


def masked_lstm():
    layer = rt.LSTM(4, 6, 2, bidirectional=True, proj_size=3, dropout=0.3)
    masks = {"lengths": torch.tensor([5, 0, 2]), "resets": torch.rand(5, 3) < 0.3}
    return run_with_gradients(layer, INPUT, random_state(layer, 3), **masks)


def packed_gru():
    layer = rt.GRU(4, 5)
    packed = pack_padded_sequence(INPUT, [5, 3, 1])
    return run_with_gradients(layer, packed, random_state(layer, 3))


def relu_cell():
    return run_with_gradients(rt.RNNCell(4, 5, False, "relu"), INPUT[0])


@pytest.mark.parametrize("work", [masked_lstm, packed_gru, relu_cell])
def test_opcheck(work):
    with RecordedCalls() as recorded:
        work()
    (forward, arguments), (backward, backward_arguments) = recorded.calls
    torch.library.opcheck(forward, arguments)
    with torch.no_grad():
        torch.library.opcheck(forward, (*arguments[:-1], False))
        torch.library.opcheck(backward, backward_arguments)


def test_inductor_trains_a_model_like_eager():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.rnn, self.cell = nn.LSTM(4, 6, 2, batch_first=True), nn.GRUCell(6, 6)

        def forward(self, input, hx, lengths):
            output, state = self.rnn(input, hx, lengths=lengths)
            return output, self.cell(state[0][0]) if isinstance(self.rnn, nn.LSTM) else None

    model = rt.accelerate(Model())
    compiled = torch.compile(model, fullgraph=True, dynamic=True)
    for batch, steps in ((3, 16), (5, 17)):
        input, lengths = torch.randn(batch, steps, 4), torch.randint(steps, (batch,))
        assert_matches(*(run_with_gradients(m, input, lengths=lengths) for m in (compiled, model)))


@pytest.mark.parametrize("case", ["dropout", "packed", "sorted", "unbatched", "autocast"])
def test_compile_whole_graph(case):
    layer = make_layer("lstm", 4, 6, 2, dropout=0.3, cell_clamp=0.5)
    input = INPUT[:, 0] if case == "unbatched" else INPUT
    if case in ("packed", "sorted"):
        input = pack_padded_sequence(INPUT, [5, 3, 1], enforce_sorted=case == "sorted")

    def run(module):
        torch.manual_seed(2)
        with torch.autocast("cpu", enabled=case == "autocast"):
            return run_with_gradients(module, input)

    assert_same_bits(run(torch.compile(layer, fullgraph=True, backend="aot_eager")), run(layer))


def test_compile_around_function_transforms():
    layer = rt.GRU(4, 6)
    per_sample = torch.vmap(torch.func.grad(lambda x: layer(x)[0].square().sum()), in_dims=1)
    compiled = torch.compile(per_sample, fullgraph=True, backend="aot_eager")
    with torch.no_grad():
        assert_matches(compiled(INPUT), per_sample(INPUT))


def test_torch_modules_compile_as_they_did():
    with pytest.raises(torch._dynamo.exc.Unsupported):
        layer = nn.GRU(4, 6)
        torch.compile(lambda x: layer(x), fullgraph=True, backend="eager")(INPUT)


def test_using_the_modules_does_not_import_the_compiler():
    program = (
        "import sys, torch, recurra.torch as rt\n"
        "layer, input = rt.GRU(2, 3), torch.ones(4, 2)\n"
        "layer(input)[0].sum().backward()\n"
        "assert 'torch._dynamo' not in sys.modules\n"
        "torch.compile(lambda x: layer(x), fullgraph=True, backend='eager')(input)\n"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_exported_program_is_saved_trained_and_keeps_no_reserve_in_inference():
    layer = rt.LSTM(4, 6)
    steps, batch = torch.export.Dim("T"), torch.export.Dim("B")
    sizes = {"input": {0: steps, 1: batch}, "hx": ({1: batch}, {1: batch}), "lengths": {0: batch}}
    example = (INPUT, random_state(layer, 3)), {"lengths": torch.tensor([5, 0, 2])}
    file = io.BytesIO()
    torch.export.save(torch.export.export(layer, *example, dynamic_shapes=sizes), file)
    file.seek(0)
    program = torch.export.load(file)

    arguments, lengths = (torch.randn(2, 4, 4), random_state(layer, 4)), torch.tensor([1, 2, 0, 2])
    expected = run_with_gradients(layer, *arguments, lengths=lengths)
    for module in (program.module(), program.run_decompositions().module()):
        assert_same_bits(run_with_gradients(module, *arguments, lengths=lengths), expected)
        with torch.no_grad(), RecordedCalls() as recorded:
            module(*arguments, lengths=lengths)
        assert [call[-1] for _, call in recorded.calls] == [False]


def test_fake_tensors_get_shapes_and_errors():
    with FakeTensorMode():
        layer = rt.GRU(4, 6, 2, batch_first=True)
        assert [r.shape for r in layer(torch.empty(3, 5, 4))] == [(3, 5, 6), (2, 3, 6)]
        with pytest.raises(rt.ArgumentError, match=r"h_0.*\[2, 5, 6\]"):
            layer(torch.empty(3, 5, 4), torch.empty(2, 5, 6))


class Tagged(torch.Tensor):
    pass


@pytest.mark.parametrize("training", [False, True])
def test_tensor_subclasses_keep_their_type(training):
    layer = rt.LSTM(4, 6).requires_grad_(training)
    tagged = layer(INPUT.as_subclass(Tagged))
    assert {type(result) for result in tensors_of(tagged)} == {Tagged}
    assert_same_bits([r.as_subclass(torch.Tensor) for r in tensors_of(tagged)], layer(INPUT))
    pair, _ = layer(TwoTensor(INPUT, -INPUT))
    assert_same_bits((pair.a, pair.b), (layer(INPUT)[0], layer(-INPUT)[0]))
    assert tagged[0].requires_grad == pair.requires_grad == training


def test_a_default_device_changes_nothing():
    layer = rt.LSTM(4, 6)
    expected = run_with_gradients(layer, INPUT, lengths=[5, 0, 2])
    with torch.device("cpu"):
        assert_same_bits(run_with_gradients(layer, INPUT, lengths=[5, 0, 2]), expected)
