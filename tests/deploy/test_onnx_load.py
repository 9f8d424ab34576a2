"""`recurra.onnx.load`, against ONNX's node tests and onnxruntime."""

import importlib
from itertools import pairwise

import numpy as np
import pytest
import recurra
from recurra import weights as rw

onnx = pytest.importorskip("onnx")
helper, from_array = onnx.helper, onnx.numpy_helper.from_array

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
T, B, I, H = 6, 3, 5, 19  # noqa: E741


def model_of(nodes, constants, feeds, outputs, **fields):
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in feeds.items()
    ]
    results = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs
    ]
    initializers = [from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "test", inputs, results, initializers)
    return helper.make_model_gen_version(
        graph, opset_imports=[helper.make_opsetid("", 17)], **fields
    )


@pytest.fixture
def random_node(draw):
    """Gives a node, its weights and its other inputs."""

    def make(op_type, peepholes=False, **attributes):
        d, rows = 2 if attributes.get("direction") == "bidirectional" else 1, GATES[op_type] * H
        weights = {"W": draw(d, rows, I), "R": draw(d, rows, H) / 2, "B": draw(d, 2 * rows)}
        feeds = {"X": draw(T, B, I), "sequence_lens": np.array([4, T, 1], np.int32)}
        feeds |= {f"initial_{s}": draw(d, B, H) for s in ("hc" if op_type == "LSTM" else "h")}
        if peepholes:
            weights["P"] = draw(d, 3 * H)
        inputs = ["X", "W", "R", "B", *list(feeds)[1:], *(["P"] if peepholes else [])]
        outputs = ["Y", "Y_h", "Y_c"][: len(feeds) - 1]
        node = helper.make_node(op_type, inputs, outputs, "rnn", hidden_size=H, **attributes)
        return node, weights, feeds

    return make


def node_tests():
    """Importing a module of cases runs it, and adds its cases to ONNX's list."""
    for name in ("rnn", "gru", "lstm"):
        importlib.import_module(f"onnx.backend.test.case.node.{name}")
    cases = importlib.import_module("onnx.backend.test.case.node")._NodeTestCases
    return [case for case in cases if case.model.graph.node[0].op_type in GATES]


@pytest.mark.parametrize("case", node_tests(), ids=lambda case: case.name)
def test_onnx_node_tests(case):
    graph, ((inputs, outputs),) = case.model.graph, case.data_sets
    feeds = {value.name: array for value, array in zip(graph.input, inputs, strict=True)}
    (model,) = recurra.onnx.load(case.model, inputs=feeds).values()
    results = dict(zip(graph.node[0].output, model.run(feeds["X"]), strict=False))
    for value, expected in zip(graph.output, outputs, strict=True):
        np.testing.assert_allclose(results[value.name], expected, case.rtol, case.atol, strict=True)


HARD = {"activation_alpha": [0.3], "activation_beta": [0.4]}
COMMON = [{}, {"direction": "reverse"}, {"direction": "bidirectional"}, {"clip": 0.3}]
VARIANTS = [(op_type, attributes) for op_type in GATES for attributes in COMMON] + [
    ("RNN", {"activations": ["Relu"]}),
    ("RNN", {"activations": ["Sigmoid", "Sigmoid"], "direction": "bidirectional"}),
    ("RNN", {"activations": ["HardSigmoid"], **HARD}),
    ("GRU", {"linear_before_reset": 1}),
    ("GRU", {"linear_before_reset": 1, "clip": 0.3, "direction": "bidirectional"}),
    ("GRU", {"activations": ["HardSigmoid", "Relu"]}),
    ("GRU", {"activations": ["Sigmoid", "HardSigmoid"], **HARD}),
    ("LSTM", {"peepholes": True, "direction": "bidirectional"}),
    ("LSTM", {"peepholes": True, "clip": 0.3}),
    ("LSTM", {"input_forget": 1}),
    ("LSTM", {"input_forget": 1, "peepholes": True}),
    ("LSTM", {"activations": ["HardSigmoid", "Relu", "Sigmoid"], **HARD}),
]


@pytest.mark.parametrize(("op_type", "attributes"), VARIANTS, ids=str)
def test_random_weights(op_type, attributes, random_node, onnxruntime_session, close):
    node, weights, feeds = random_node(op_type, **attributes)
    model = model_of([node], weights, feeds, node.output)
    expected = onnxruntime_session(model).run(None, feeds)
    close(recurra.onnx.load(model)["rnn"].run(**feeds), expected)

    # Layout 1, which onnxruntime refuses, is the same with the batch first.
    swapped = {name: a.swapaxes(0, 1) if a.ndim == 3 else a for name, a in feeds.items()}
    model.graph.node[0].attribute.append(helper.make_attribute("layout", 1))
    y, *states = recurra.onnx.load(model)["rnn"].run(**swapped)
    close([y.transpose(1, 2, 0, 3), *(state.swapaxes(0, 1) for state in states)], expected)

    names = {name: value for name, value in attributes.items() if name != "peepholes"}
    (written,) = rw.to_onnx(rw.from_onnx(rw.OnnxNode(op_type, names, **weights)))
    node = helper.make_node(op_type, node.input, node.output, **written.attributes)
    model = model_of([node], {name: getattr(written, name) for name in weights}, feeds, node.output)
    close(onnxruntime_session(model).run(None, feeds), expected)


def test_subgraphs_and_computed_external_weights(random_node, onnxruntime_session, close, tmp_path):
    node, weights, feeds = random_node("LSTM")
    w, r = weights.pop("W"), weights.pop("R")
    weights |= {"W_t": w.transpose(0, 2, 1).copy(), "half": r / 2}
    inner = [helper.make_node("Add", ["half", "half"], ["R"]), node]
    branch = model_of(inner, {}, {}, ["Y"]).graph
    nodes = [
        helper.make_node("Transpose", ["W_t"], ["W"], perm=[0, 2, 1]),
        helper.make_node("If", ["flag"], ["out"], then_branch=branch, else_branch=branch),
    ]
    everything = {**feeds, "flag": np.array(True)}
    model, path = model_of(nodes, weights, everything, ["out"]), tmp_path / "model.onnx"
    (expected,) = onnxruntime_session(model).run(None, everything)
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    models = recurra.onnx.load(path)
    assert list(models) == ["rnn", "rnn#2"]
    close([each.run(**feeds)[0] for each in models.values()], [expected] * 2)

    (tmp_path / "weights.bin").write_bytes(b"short")
    with pytest.raises(ValueError, match="node 'rnn'"):
        recurra.onnx.load(path)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(ValueError, match=r"weights\.bin"):
        recurra.onnx.load(path)


def test_constant_states_and_lengths_are_the_defaults(random_node, onnxruntime_session, close):
    node, weights, feeds = random_node("LSTM")
    x, lengths = {"X": feeds.pop("X")}, feeds["sequence_lens"]
    model = model_of([node], weights | feeds, x, node.output)
    expected = onnxruntime_session(model).run(None, x)
    frozen = recurra.onnx.load(model)["rnn"]
    close(frozen.run(**x), expected)
    stream = frozen.stream(B)
    for _ in range(2):
        close(stream.step(x["X"], lengths), expected[0][:, 0])
        stream.reset()


@pytest.mark.parametrize("repeat", ["Expand", "Tile"])
def test_a_learned_state_for_any_batch(repeat, random_node, draw, onnxruntime_session, close):
    """As PyTorch exports it: repeated to the input's batch, and then cut for each layer."""
    node, weights, feeds = random_node("GRU")
    x = {"X": feeds["X"]}
    weights |= {"learned": draw(2, 1, H), "one": np.array([1]), "two": np.array([2])}
    weights["length"] = np.array([4], np.int32)
    nodes = [
        helper.make_node("Shape", ["X"], ["batch"], start=1, end=2),
        helper.make_node("Concat", ["one", "batch", "one"], ["counts"], axis=0),
        helper.make_node(repeat, ["learned", "counts"], ["states"]),
        helper.make_node("Slice", ["states", "one", "two"], ["initial_h"]),
        helper.make_node(repeat, ["length", "batch"], ["sequence_lens"]),
        node,
    ]
    model = model_of(nodes, weights, x, node.output)
    close(recurra.onnx.load(model)["rnn"].run(**x), onnxruntime_session(model).run(None, x))


def test_a_node_after_a_deep_graph(random_node, onnxruntime_session, close):
    """Its zero state and its lengths take their sizes from the end of a long chain."""
    node, weights, feeds = random_node("GRU")
    names, x = [*(f"x{index}" for index in range(2000)), "X"], feeds["X"]
    weights |= {"one": np.array([1]), "hidden": np.array([H])}
    nodes = [
        *(helper.make_node("Identity", [a], [b]) for a, b in pairwise(names)),
        helper.make_node("Shape", ["X"], ["batch"], start=1, end=2),
        helper.make_node("Concat", ["one", "batch", "hidden"], ["shape"], axis=0),
        helper.make_node("ConstantOfShape", ["shape"], ["initial_h"]),
        helper.make_node("Shape", ["X"], ["steps"], end=1),
        helper.make_node("Tile", ["steps", "batch"], ["lengths"]),
        helper.make_node("Cast", ["lengths"], ["sequence_lens"], to=onnx.TensorProto.INT32),
        node,
    ]
    model = model_of(nodes, weights, {"x0": x}, node.output)
    close(recurra.onnx.load(model)["rnn"].run(x), onnxruntime_session(model).run(None, {"x0": x}))


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"activations": ["Sigmoid", "Softsign"]}, "Softsign, which is not supported"),
        ({"activations": ["Sigmoid"]}, "expected 2 names"),
        ({"activations": ["Relu", *["Tanh"] * 3], "direction": "bidirectional"}, "two directions"),
        ({"direction": "sideways"}, "direction is 'sideways'"),
        ({"input_forget": 1}, "input_forget is not supported"),
        ({"layout": 2}, "layout is 2"),
        ({"domain": "com.example"}, "com.example.GRU is not supported"),
    ],
)
def test_what_cannot_be_computed_is_refused(attributes, message, random_node):
    node, weights, feeds = random_node("GRU", **attributes)
    with pytest.raises(ValueError, match=f"node 'rnn'.*{message}"):
        recurra.onnx.load(model_of([node], weights, feeds, node.output))


def test_bad_files(random_node, tmp_path):
    node, weights, feeds = random_node("RNN")
    whole, path = model_of([node], weights, feeds, ["Y"]).SerializeToString(), tmp_path / "cut.onnx"
    for size in (*range(12), len(whole) // 2, *range(len(whole) - 12, len(whole))):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"cut\.onnx is truncated"):
            recurra.onnx.load(path)
    with pytest.raises(ValueError, match="has no RNN, GRU or LSTM node"):
        recurra.onnx.load(model_of([helper.make_node("Relu", ["X"], ["Y"])], {}, feeds, ["Y"]))
    with pytest.raises(ValueError, match="W depends on 'W', which is not a constant"):
        recurra.onnx.load(model_of([node], {}, feeds | weights, ["Y"]))
    with pytest.raises(FileNotFoundError):
        recurra.onnx.load(tmp_path / "absent.onnx")
