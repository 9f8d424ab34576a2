"""Models imported into TVM, against PyTorch."""

import subprocess
import sys

import numpy as np
import pytest
import recurra

torch = pytest.importorskip("torch")
tvm = pytest.importorskip("tvm")
nn, rt = torch.nn, recurra.torch
pytestmark = pytest.mark.filterwarnings("ignore")


class Layers(nn.Module):
    """Six recurrent layers among others, in one model since compiling takes seconds."""

    def __init__(self, library):
        super().__init__()
        self.embed = nn.Linear(4, 5)
        self.lstm = library.LSTM(5, 6, 2, bidirectional=True, batch_first=True)
        self.gru = library.GRU(12, 7, 3, bias=False)
        self.projected = library.LSTM(7, 9, 2, proj_size=3)
        self.bare_projected = library.LSTM(3, 5, bias=False, proj_size=2, bidirectional=True)
        self.relu = library.RNN(4, 8, nonlinearity="relu", bidirectional=True)
        self.tanh = library.RNN(16, 6)

    def forward(self, x, h):
        y, (h_n, c_n) = self.lstm(self.embed(x).relu(), (h, h * 2))
        y, gru_state = self.gru(y.transpose(0, 1))
        y, projected_state = self.projected(y)
        y, _ = self.relu(self.bare_projected(y)[0])
        unbatched, last = self.tanh(y[:, 0], h[:1, 0])
        return y.softmax(-1), y[-1], h_n[-2], c_n, gru_state, *projected_state, unbatched, last


def build(program):
    module = recurra.tvm.from_exported_program(program)
    return module.script(), tvm.compile(module, target="llvm")


def run(executable, *arrays):
    machine = tvm.relax.VirtualMachine(executable, tvm.cpu())
    return [result.numpy() for result in machine["main"](*map(tvm.runtime.tensor, arrays))]


@pytest.mark.parametrize("library", [nn, rt], ids=["torch.nn", "recurra"])
def test_each_layer_is_one_call(library, draw, close):
    model, size = Layers(library).eval(), torch.export.Dim.AUTO
    example = (torch.zeros(2, 3, 4), torch.zeros(4, 2, 6))
    program = torch.export.export(model, example, dynamic_shapes=[{0: size, 1: size}, {1: size}])
    text, executable = build(program)
    assert text.count('"recurra.rnn"') == 6

    declared = program.graph.find_nodes(op="placeholder", target="x")[0].meta["val"].shape
    time_is_dynamic = isinstance(declared[1], torch.SymInt) and declared[1].node.expr.is_Symbol
    assert time_is_dynamic or library is nn
    for batch, steps in [(2, 3), (5, 21 if time_is_dynamic else 3)]:
        arrays = draw(batch, steps, 4), draw(4, batch, 6)
        close(run(executable, *arrays), model(*map(torch.tensor, arrays)))


class OurOptions(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = rt.LSTM(5, 5, 2, skip_input=True, cell_clamp=0.1)
        self.cell = rt.GRUCell(5, 3)

    def forward(self, x, lengths, resets):
        y, (h, _) = self.lstm(x, lengths=lengths, resets=resets)
        return y, self.cell(h[0])


def test_our_options_and_a_new_process(draw, close, tmp_path):
    model, arrays = OurOptions().eval(), (draw(6, 3, 5), np.array([6, 0, 2]), draw(6, 3) > 0.2)
    tensors = tuple(map(torch.tensor, arrays))
    _, executable = build(torch.export.export(model, tensors))
    with pytest.raises(ValueError, match=r"lengths\[1\] is 7"):
        run(executable, arrays[0], np.array([6, 7, 2]), arrays[2])
    executable.export_library(str(tmp_path / "model.so"))
    np.savez(tmp_path / "in.npz", *arrays)
    script = """
import sys
sys.modules["torch"] = None
import numpy as np, tvm, recurra.tvm
machine = tvm.relax.VirtualMachine(tvm.runtime.load_module("./model.so"), tvm.cpu())
results = machine["main"](*map(tvm.runtime.tensor, np.load("in.npz").values()))
np.savez("out.npz", *(result.numpy() for result in results))
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    close(list(np.load(tmp_path / "out.npz").values()), model(*tensors))


def test_the_module_does_not_grow_with_time():
    programs = (torch.export.export(nn.GRU(4, 5), (torch.zeros(t, 2, 4),)) for t in (3, 9))
    short, long = (recurra.tvm.from_exported_program(program).script() for program in programs)
    assert len(short) == len(long)


@pytest.mark.parametrize("library", [nn, rt], ids=["torch.nn", "recurra"])
def test_dropout_is_refused(library):
    program = torch.export.export(library.GRU(4, 5, 2, dropout=0.5), (torch.zeros(2, 2, 4),))
    with pytest.raises(NotImplementedError, match="dropout is active"):
        recurra.tvm.from_exported_program(program)
