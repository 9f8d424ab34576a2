"""Models with our modules export to standard operators that run at other sizes."""

import numpy as np
import pytest
import recurra

torch = pytest.importorskip("torch")
onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxscript")
rt = recurra.torch


class Mixed(torch.nn.Module):
    """Every kind of layer in one model, since each export takes seconds."""

    def __init__(self):
        super().__init__()
        self.lstm = rt.LSTM(5, 6, 2, bidirectional=True, batch_first=True)
        self.gru = rt.GRU(12, 7, bias=False)
        self.relu = rt.RNN(7, 7, nonlinearity="relu", skip_input=True)
        self.projected = rt.LSTM(7, 9, proj_size=6, bidirectional=True)
        self.tanh = rt.RNN(12, 3)
        self.cell = rt.GRUCell(3, 4)

    def forward(self, x, h, c, lengths):
        y, (h_n, c_n) = self.lstm(x, (h, h.flip(0)), lengths=lengths)
        y, _ = self.relu(self.gru(y.transpose(0, 1))[0])
        y, finals = self.projected(y, (h[:2], c), lengths=lengths)
        unbatched, _ = self.tanh(y[:, 0])
        return y, h_n, c_n, *finals, self.cell(unbatched)


def arguments(draw, steps, lengths):
    batch = len(lengths)
    arrays = draw(batch, steps, 5), draw(4, batch, 6), draw(2, batch, 9), np.array(lengths)
    return dict(zip(("x", "h", "c", "lengths"), arrays, strict=True))


def test_runs_at_other_lengths(draw, close, onnxruntime_session, tmp_path):
    model, path = Mixed().eval(), tmp_path / "mixed.onnx"
    example = tuple(map(torch.tensor, arguments(draw, 10, [10, 4]).values()))
    sizes = [{0: "batch", 1: "time"}, {1: "batch"}, {1: "batch"}, {0: "batch"}]
    torch.onnx.export(model, example, path, dynamic_shapes=sizes, verbose=False)

    nodes = onnx.load(path).graph.node
    assert {node.domain for node in nodes} == {""}
    assert len(recurra.onnx.load(path)) == 6
    session = onnxruntime_session(path)
    for steps, lengths in [(3, [3, 0, 1, 2, 3]), (40, [17])]:
        feeds = arguments(draw, steps, lengths)
        close(session.run(None, feeds), model(*map(torch.tensor, feeds.values())))


@pytest.mark.filterwarnings("ignore")
def test_the_torchscript_exporter(draw, close, onnxruntime_session, tmp_path):
    layer, path = rt.LSTM(5, 6, 2, bidirectional=True), tmp_path / "lstm.onnx"
    options = {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": [0, 1]}}
    torch.onnx.export(torch.nn.Sequential(layer).eval(), (torch.zeros(10, 2, 5),), path, **options)
    x = draw(3, 4, 5)
    y, (h, c) = layer(torch.tensor(x))
    close(onnxruntime_session(path).run(None, {"x": x}), [y, h, c])
    first, second = recurra.onnx.load(path).values()
    close(second(first(x)[0])[0], y)
