"""Inputs that have broken other recurrent libraries, one test for each kind.

Those about time, memory and threads are in test_hard_cases_at_scale.py, and refusals are in
test_bad_input.py.
"""

import copy
import math

import pytest
import recurra.torch as rt
import torch
from rnn_reference import (
    KINDS,
    Reference,
    assert_matches,
    assert_matches_reference,
    assert_same_bits,
    layer_and_peer,
    make_layer,
    map_tensors,
    random_state,
    run_with_gradients,
    tensors_of,
)
from torch import nn
from torch.func import functional_call, grad, stack_module_state, vmap
from torch.nn.utils import parametrizations, prune
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

every_kind = pytest.mark.parametrize("kind", KINDS)


@every_kind
@pytest.mark.parametrize("lengths", [(3, 0, 2), (0, 0, 0)])
def test_empty_sequences_pass_their_state_and_its_gradient_through(kind, lengths):
    layer = make_layer(kind, 4, 6, 2, bidirectional=True)
    input, hx = torch.randn(3, 3, 4), random_state(layer, 3, requires_grad=True)
    assert_matches_reference(layer, input, hx, lengths=lengths)
    output, final = layer(input, hx, lengths=lengths)
    assert not output[:, 1].any()
    for before, after in zip(tensors_of(hx), tensors_of(final), strict=True):
        incoming = torch.randn_like(after)
        (passed,) = torch.autograd.grad(after, before, incoming, retain_graph=True)
        assert_same_bits((after[:, 1], passed[:, 1]), (before[:, 1], incoming[:, 1]))


@every_kind
@pytest.mark.parametrize(("steps", "batch"), [(0, 3), (3, 0), (0, 0)])
def test_no_steps_or_no_sequences(kind, steps, batch):
    layer = make_layer(kind, 4, 6, 2, bidirectional=True, dropout=0.5)
    input, hx = torch.randn(steps, batch, 4, requires_grad=True), random_state(layer, batch)
    output, final = layer(input, hx, lengths=[0] * batch)
    assert output.shape == (steps, batch, 12)
    assert_same_bits(final, hx)
    sum(result.sum() for result in tensors_of((output, final))).backward()
    assert input.grad.shape == input.shape
    assert not any(parameter.grad.any() for parameter in layer.parameters())


@every_kind
def test_nan_in_padding_and_in_reused_memory(kind):
    layer, lengths = (
        make_layer(kind, 40, 72, 2, bidirectional=True),
        torch.tensor([2, 30, 0, 9] * 4),
    )
    padding = (torch.arange(30)[:, None] >= lengths)[..., None]
    input, incoming = torch.randn(30, 16, 40), torch.randn(30, 16, 144)

    def run(fill, **options):
        x = input.masked_fill(padding, fill).requires_grad_()
        output, final = layer(x, **options)
        sources = [x, *layer.parameters()]
        return (
            output,
            final,
            torch.autograd.grad(output, sources, incoming.masked_fill(padding, fill)),
        )

    expected = run(0.0, lengths=lengths)
    run(math.nan)  # Leaves NaN in the buffers that the next call is given.
    output, _, gradients = actual = run(math.nan, lengths=lengths)
    assert_same_bits(actual, expected)
    assert not output.masked_select(padding).any()
    assert not gradients[0].masked_select(padding).any()
    assert_matches(output[:9, 3], layer(input[:9, 3])[0])


@every_kind
@pytest.mark.parametrize("poison", [math.nan, math.inf, -math.inf])
def test_nan_or_infinity_stays_in_its_sequence(kind, poison):
    layer, peer = layer_and_peer(kind, 4, 20, 2)
    input = torch.randn(6, 3, 4)
    clean, _ = layer(input)
    input[2, 1, 0] = poison
    output, _ = layer(input)
    expected = peer.double()(input.double())[0].float()
    torch.testing.assert_close(output, expected, equal_nan=True)
    assert_same_bits(output[:, ::2], clean[:, ::2])


@every_kind
def test_permuting_the_batch_only_permutes_the_results(kind):
    layer = make_layer(kind, 4, 9, 2, bidirectional=True)
    arguments = torch.randn(7, 5, 4), random_state(layer, 5)
    lengths, order = torch.tensor([2, 7, 0, 5, 2]), torch.tensor([3, 0, 4, 2, 1])

    def permute(tree):
        return map_tensors(lambda tensor: tensor[:, order], tree)

    expected = permute(layer(*arguments, lengths=lengths))
    assert_matches(layer(*permute(arguments), lengths=lengths[order]), expected)


@every_kind
def test_gradients_in_eval_mode_have_no_dropout(kind):
    layer = make_layer(kind, 4, 6, 2, dropout=0.5).eval()
    assert_matches_reference(layer, torch.randn(5, 2, 4))


class BackwardResults(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        results = operator(*args, **(kwargs or {}))
        if operator is torch.ops.recurra.rnn_backward.default:
            self.shapes = [result.shape for result in results]
        return results


@every_kind
@pytest.mark.parametrize("trained", ["input", "weight_hh_l1", "bias_ih_l0"])
def test_only_wanted_gradients_are_computed(kind, trained):
    layer, peer = layer_and_peer(kind, 4, 6, 2)
    input = torch.randn(5, 2, 4)

    def gradient(module):
        module.requires_grad_(False)
        source = (input if trained == "input" else getattr(module, trained)).requires_grad_()
        return torch.autograd.grad(module(input)[0].square().sum(), source)[0]

    expected = gradient(peer)
    assert_matches(gradient(layer), expected)
    with BackwardResults() as seen:
        gradient(layer)
    assert seen.shapes == [expected.shape]


@every_kind
def test_gradient_of_a_gradient_norm(kind):
    layer = make_layer(kind, 3, 5, 2, bidirectional=True)
    input, masks = torch.randn(4, 3, 3), {"lengths": [4, 0, 3], "resets": torch.rand(4, 3) < 0.3}

    def penalty_gradients(module, x):
        output, _ = module(x.requires_grad_(), **masks)
        (slope,) = torch.autograd.grad(output.square().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.norm(), [x, *module.parameters()])

    expected = penalty_gradients(Reference(layer), input.double())
    assert_matches(penalty_gradients(layer, input), expected)
    assert all(gradient.any() for gradient in expected)


def offset_by_one(tensor):
    return torch.cat([tensor.new_zeros(1), tensor.flatten()])[1:].view(tensor.shape)


def reversed_strides(tensor):
    axes = list(reversed(range(tensor.dim())))
    return tensor.permute(axes).contiguous().permute(axes)


def sliced(tensor):
    return torch.stack([tensor, tensor], -1)[..., 0]


def negated_view(tensor):
    return torch.complex(tensor, -tensor).conj().imag


@every_kind
@pytest.mark.parametrize("view", [offset_by_one, reversed_strides, sliced, negated_view])
def test_views_equal_contiguous_copies(kind, view):
    layer = make_layer(kind, 5, 17, 2, bidirectional=True)
    arguments = torch.randn(4, 3, 5), random_state(layer, 3), dict(layer.named_parameters())

    def run(arguments, reduce):
        input, hx, weights = map_tensors(lambda t: t.detach().requires_grad_(), arguments)
        results = tensors_of(functional_call(layer, weights, (input, hx)))
        total = sum(map(reduce, results))
        return results, torch.autograd.grad(total, tensors_of((input, hx, weights)))

    expected = run(arguments, lambda result: (result * torch.ones_like(result)).sum())
    assert_matches(run(map_tensors(view, arguments), torch.sum), expected)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("accelerate_first", [False, True])
@pytest.mark.parametrize(
    "wrap",
    [nn.utils.weight_norm, parametrizations.weight_norm, lambda *a: prune.l1_unstructured(*a, 0.5)],
)
@pytest.mark.parametrize(("name", "weight"), [("LSTM", "weight_hh_l0"), ("GRUCell", "weight_hh")])
def test_weight_norm_and_pruning(name, weight, wrap, accelerate_first):
    peer = getattr(nn, name)(4, 6)
    module = copy.deepcopy(peer)
    wrap(rt.accelerate(module) if accelerate_first else module, weight)
    wrap(peer, weight)
    assert isinstance(rt.accelerate(module), getattr(rt, name))
    input = torch.randn(3, 4)
    hx = random_state(peer) if name == "LSTM" else random_state(peer, 3)
    for _ in range(3):
        assert_matches(run_with_gradients(module, input, hx), run_with_gradients(peer, input, hx))
        for parameter in (*module.parameters(), *peer.parameters()):
            parameter.data.mul_(1.25)


@pytest.mark.parametrize(
    "change",
    [
        lambda m, new: m.weight_hh_l0.data.copy_(new),
        lambda m, new: m.weight_hh_l0.detach().numpy().__setitem__(..., new.numpy()),
        lambda m, new: setattr(m.weight_hh_l0, "data", new),
        lambda m, new: setattr(m, "weight_hh_l0", nn.Parameter(new)),
        lambda m, new: m.load_state_dict({"weight_hh_l0": new}, strict=False, assign=True),
        lambda m, new: vars(m).update(weight_hh_l0=new),
    ],
)
@pytest.mark.parametrize("steps", [1, 50])
def test_weights_changed_between_calls_are_used(change, steps):
    layer, peer = layer_and_peer("lstm", 4, 6)
    input, hx, new = torch.randn(steps, 2, 4), random_state(layer, 2), torch.randn(24, 6) / 4
    with torch.no_grad():
        layer(input, hx)
        change(layer, new)
        peer.weight_hh_l0.copy_(new)
        assert_matches(layer(input, hx), peer(input, hx))


@every_kind
def test_dropout_follows_the_seed_and_changes_every_step(kind):
    layer, input = make_layer(kind, 4, 16, 3, dropout=0.4), torch.randn(5, 3, 4)

    def three_steps():
        torch.manual_seed(7)
        return [run_with_gradients(layer, input) for _ in range(3)]

    first, second, third = steps = three_steps()
    assert_same_bits(three_steps(), steps)
    for one, other in ((first, second), (second, third), (first, third)):
        assert not torch.allclose(one[0], other[0])


@pytest.mark.parametrize("reentrant", [False, True])
def test_dropout_under_activation_checkpointing(reentrant):
    layer, input = rt.LSTM(4, 16, 3, dropout=0.4), torch.randn(5, 3, 4, requires_grad=True)

    def gradients(call):
        torch.manual_seed(7)
        layer.zero_grad()
        call(lambda x: layer(x)[0], input).square().sum().backward()
        return [parameter.grad for parameter in layer.parameters()]

    expected = gradients(lambda function, x: function(x))
    assert_same_bits(gradients(lambda *a: checkpoint(*a, use_reentrant=reentrant)), expected)


@pytest.mark.parametrize("kind", ["tanh", "lstm", "gru"])
@pytest.mark.parametrize("input_type", [torch.float32, torch.bfloat16])
def test_bfloat16_autocast_with_a_float32_state(kind, input_type):
    layer = make_layer(kind, 8, 24, 2)
    input, hx = torch.randn(40, 3, 8).to(input_type), random_state(layer, 3)
    with torch.autocast("cpu", torch.bfloat16):
        output, final = layer(input, hx)
        actual = run_with_gradients(layer, input, hx)
    assert output.dtype == torch.bfloat16
    assert {state.dtype for state in tensors_of(final)} == {torch.float32}
    wide = map_tensors(torch.Tensor.double, (input, hx))
    assert_matches(actual, run_with_gradients(Reference(layer), *wide), torch.bfloat16)


def test_autocast_accumulates_in_float32():
    """A counter kept in bfloat16 would stop at 256."""
    layer = rt.RNN(1, 1, nonlinearity="relu", bias=False)
    for parameter in layer.parameters():
        nn.init.ones_(parameter)
    with torch.autocast("cpu", torch.bfloat16):
        assert layer(torch.ones(1001, 1), torch.zeros(1, 1))[1].item() == 1001


@every_kind
def test_compile_at_several_lengths(kind):
    layer, graphs = make_layer(kind, 4, 6, 2, bidirectional=True), []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    torch.compiler.reset()
    compiled = torch.compile(layer, backend=backend, fullgraph=True)
    for steps in (16, 17, 1000):
        input = torch.randn(steps, 2, 4)
        assert_same_bits(run_with_gradients(compiled, input), run_with_gradients(layer, input))
    assert len(graphs) == 2  # One for T=16, and one for any T.
    assert all(len(graph.graph.nodes) < 30 for graph in graphs)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_export_runs_at_other_sizes(kind, strict):
    layer = make_layer(kind, 4, 6, 2, bidirectional=True)
    sizes = ({0: torch.export.Dim("T"), 1: torch.export.Dim("B")},)
    example = (torch.randn(10, 2, 4),)
    program = torch.export.export(layer, example, dynamic_shapes=sizes, strict=strict)
    input = torch.randn(3, 5, 4)
    assert_same_bits(program.module()(input), layer(input))


@every_kind
def test_vmap_over_inputs_over_weights_and_of_grad(kind):
    layers = [make_layer(kind, 4, 6, 2, bidirectional=True) for _ in range(3)]
    inputs, (weights, _) = torch.randn(3, 5, 2, 4), stack_module_state(layers)

    def output(weights, input):
        return functional_call(layers[0], weights, (input,))[0]

    assert_matches(vmap(layers[0])(inputs)[0], torch.stack([layers[0](x)[0] for x in inputs]))
    expected = torch.stack([layer(inputs[0])[0] for layer in layers])
    assert_matches(vmap(output, (0, None))(weights, inputs[0]), expected)

    own = dict(layers[0].named_parameters())
    per_sample = vmap(grad(lambda *a: output(*a).square().sum()), (None, 0))(own, inputs)
    for index, input in enumerate(inputs):
        expected = torch.autograd.grad(output(own, input).square().sum(), list(own.values()))
        assert_matches([gradient[index] for gradient in per_sample.values()], expected)
