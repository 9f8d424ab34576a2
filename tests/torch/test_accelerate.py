"""A model that worked before `accelerate` works after it."""

import copy
import io
import pickle

import pytest
import recurra.torch as rt
import torch
from rnn_reference import assert_matches, assert_same_bits, with_gradients
from torch import nn

# PyTorch 2.16 still has these, but no longer names them in torch.jit.
from torch.jit._script import script
from torch.jit._serialization import load, save
from torch.jit._trace import trace
from torch.nn.utils import parametrizations, parametrize
from torch.nn.utils.rnn import pack_padded_sequence

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning"
)

INPUT = torch.linspace(-2, 2, 40).view(5, 2, 4)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(4, 3, bidirectional=True)
        self.stack = nn.ModuleList([nn.GRU(6, 6), nn.RNN(6, 6)])
        self.cell = nn.LSTMCell(6, 6)
        self.head = nn.Linear(6, 2)

    def forward(self, input):
        signal, _ = self.lstm(input)
        for layer in self.stack:
            signal, _ = layer(signal)
        return self.head(self.cell(signal[-1])[0])


class WithMethod(nn.GRU):
    def __init__(self, width):
        super().__init__(width, width)

    def width(self):
        return self.hidden_size


class WithForward(nn.GRU):
    def forward(self, input):
        return 2 * super().forward(input)[0]


@pytest.fixture
def models():
    peer = Model()
    return rt.accelerate(copy.deepcopy(peer)), peer


def step(model):
    return with_gradients(model(INPUT), list(model.parameters()))


def test_modules_change_class_and_keep_everything_else():
    model = Model().eval()
    model.alias = model.lstm
    modules, parameters, keys = list(model.modules()), list(model.parameters()), model.state_dict()
    assert rt.accelerate(rt.accelerate(model)) is model
    assert [type(m) for m in (model.alias, *model.stack, model.cell)] == [
        rt.LSTM,
        rt.GRU,
        rt.RNN,
        rt.LSTMCell,
    ]
    assert isinstance(model.lstm, nn.LSTM)
    assert list(model.modules()) == modules
    assert [id(p) for p in model.parameters()] == [id(p) for p in parameters]
    assert list(model.state_dict()) == list(keys)
    assert not model.lstm.training
    model.lstm.flatten_parameters()
    assert model.lstm.all_weights[1][0] is model.lstm.weight_ih_l0_reverse


def test_an_optimizer_made_earlier_trains_the_same():
    peer = Model()
    model = copy.deepcopy(peer)
    optimizers = [torch.optim.SGD(m.parameters(), 0.1, momentum=0.9) for m in (model, peer)]
    rt.accelerate(model)
    for module, optimizer in list(zip((model, peer), optimizers, strict=True)) * 3:
        optimizer.zero_grad()
        module(INPUT).square().sum().backward()
        optimizer.step()
    assert_matches(model.state_dict(), peer.state_dict())


def test_hooks_of_every_kind_stay():
    def run(prepare):
        torch.manual_seed(0)
        layer, calls = nn.GRU(4, 3), []
        layer.register_forward_pre_hook(lambda _, args: (2 * args[0],))
        handle = layer.register_forward_hook(lambda _, args, result: (-result[0], result[1]))
        layer.register_full_backward_pre_hook(lambda *_: calls.append("before backward"))
        layer.register_full_backward_hook(lambda *_: calls.append("backward"))
        layer.register_state_dict_pre_hook(lambda *_: calls.append("save"))
        layer.register_load_state_dict_pre_hook(lambda *_: calls.append("load"))
        layer.weight_hh_l0.register_hook(lambda grad: 3 * grad)
        prepare(layer)
        input = INPUT.clone().requires_grad_()
        results = with_gradients(layer(input), [input, *layer.parameters()])
        layer.load_state_dict(layer.state_dict())
        handle.remove()
        return calls, [results, layer(input)]

    (calls, results), (expected_calls, expected) = run(rt.accelerate), run(lambda _: None)
    assert calls == expected_calls == ["before backward", "backward", "save", "load"]
    assert_matches(results, expected)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_subclass_without_its_own_forward_is_accelerated(duplicate):
    layer = WithMethod(4)
    expected = layer(INPUT)
    twin = duplicate(rt.accelerate(layer))
    assert isinstance(twin, WithMethod)
    assert isinstance(twin, rt.GRU)
    assert twin.width() == 4
    assert_matches(twin(INPUT), expected)


def test_a_subclass_with_its_own_forward_keeps_it():
    layer = WithForward(4, 3)
    expected = layer(INPUT)
    assert type(rt.accelerate(layer)) is WithForward
    assert_same_bits(layer(INPUT), expected)


def test_parametrizations_can_be_copied_and_removed():
    layer = parametrizations.orthogonal(nn.RNN(4, 3), "weight_hh_l0")
    with torch.no_grad():
        expected = layer(INPUT)
    assert_matches(copy.deepcopy(rt.accelerate(layer))(INPUT), expected)
    parametrize.remove_parametrizations(layer, "weight_hh_l0")
    assert type(layer) is rt.RNN
    assert_matches(layer(INPUT), expected)


@pytest.mark.parametrize("convert", [script, lambda model: trace(model, INPUT)])
def test_torchscript_saves_a_model_that_needs_only_torch(models, convert):
    model, peer = models
    file = io.BytesIO()
    save(convert(model), file)
    file.seek(0)
    loaded = load(file)
    assert "recurra::" not in str(loaded.inlined_graph)
    assert_matches([loaded(INPUT), model(INPUT)], [peer(INPUT)] * 2)


def test_tracing_refuses_lengths():
    layer = rt.GRU(4, 3).requires_grad_(False)
    with pytest.raises(NotImplementedError, match="lengths"):
        trace(lambda x, n: layer(x, lengths=n), (INPUT, torch.tensor([5, 2])))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("dynamo", [False, True])
def test_onnx_export_gives_standard_operators(dynamo, tmp_path):
    onnx = pytest.importorskip("onnx")
    if dynamo:
        pytest.importorskip("onnxscript")
    path = tmp_path / "lstm.onnx"
    torch.onnx.export(nn.Sequential(rt.LSTM(4, 3)).eval(), (INPUT,), path, dynamo=dynamo)
    assert "LSTM" in {node.op_type for node in onnx.load(path).graph.node}


def test_fx_keeps_each_module_as_one_node(models):
    graphs = [torch.fx.symbolic_trace(model) for model in models]
    assert len(graphs[0].graph.nodes) == len(graphs[1].graph.nodes)
    assert_matches(*map(step, graphs))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_dynamic_quantization_before_or_after(models):
    model, peer = models
    quantize = torch.ao.quantization.quantize_dynamic
    quantized = quantize(peer)
    expected = quantized(INPUT)
    assert_same_bits(rt.accelerate(quantized)(INPUT), expected)
    assert_matches(quantize(model)(INPUT), quantize(peer, {nn.Linear})(INPUT))


def test_conversions_after_accelerate(models):
    model, peer = (module.double() for module in models)
    assert_matches(model(INPUT.double()), peer(INPUT.double()))


@pytest.mark.parametrize("name", ["RNN", "RNNCell"])
def test_types_that_have_no_kernel_stay_with_torch(name):
    module = getattr(nn, name)(4, 3, dtype=torch.complex64)
    input = torch.randn(5, 4, dtype=torch.complex64)
    expected = module(input)
    assert_same_bits(rt.accelerate(module)(input), expected)


@pytest.mark.parametrize("options", [{}, {"lengths": [5, 2]}])
def test_devices_that_have_no_backend_use_torch_operators(options, monkeypatch):
    layer = rt.LSTM(4, 3, 2, bidirectional=True)
    packed = pack_padded_sequence(INPUT, [2, 5], enforce_sorted=False)
    expected = layer(INPUT, **options), layer(packed)
    monkeypatch.setattr(layer, "_kernels_cannot_serve", lambda input: True)
    monkeypatch.setattr(layer, "_shortcut", lambda *arguments: None)
    monkeypatch.delattr("recurra._core.rnn_forward")
    assert_matches((layer(INPUT, **options), layer(packed)), expected)
