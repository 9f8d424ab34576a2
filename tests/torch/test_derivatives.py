"""First and second derivatives against finite differences, forward mode, and `torch.func`."""

import pytest
import recurra.torch as rt
import torch
from rnn_reference import (
    CELLS,
    KINDS,
    assert_matches,
    layer_and_peer,
    make_layer,
    map_tensors,
    random_state,
    tensors_of,
)
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.func import functional_call, grad, hessian, jacfwd, jacrev, vmap
from torch.nn.utils.rnn import PackedSequence

RESETS = torch.tensor([[1, 0, 0], [0, 0, 1], [1, 1, 0]], dtype=torch.bool)


def check_derivatives(module, input, hx, call=lambda module, *args: module(*args)):
    names, parameters = zip(*module.named_parameters(), strict=True)
    states = tensors_of(hx)

    def function(input, *rest):
        torch.manual_seed(5)
        weights = dict(zip(names, rest[len(states) :], strict=True))
        hx = rest[:2] if len(states) == 2 else rest[0]
        results = call(lambda *a, **k: functional_call(module, weights, a, k), input, hx)
        return tuple(tensors_of(results))

    arguments = [tensor.detach().requires_grad_() for tensor in (input, *states, *parameters)]
    assert gradcheck(function, arguments, fast_mode=True, check_forward_ad=True)
    assert gradgradcheck(function, arguments, fast_mode=True)


@pytest.mark.parametrize("form", ["plain", "masked", "batch_first", "packed"])
@pytest.mark.parametrize("kind", [*KINDS, "projected"])
def test_layer_derivatives(kind, form):
    options = {"bidirectional": True, "batch_first": form == "batch_first", "dtype": torch.float64}
    if form != "plain":
        options["dropout"] = 0.3
    if kind == "projected":
        kind, options = "lstm", {**options, "proj_size": 2, "cell_clamp": 0.4}
    layer = make_layer(kind, 3, 3, 2, skip_input=form == "masked", **options)

    def call(module, input, hx):
        if form == "packed":
            packed = PackedSequence(input.flatten(0, 1)[:6], torch.tensor([3, 2, 1]))
            return module(packed, hx, resets=RESETS.flatten()[:6])
        masks = {} if form == "plain" else {"lengths": [3, 0, 2], "resets": RESETS}
        return module(input, hx, **masks)

    check_derivatives(layer, torch.randn(3, 3, 3).double(), random_state(layer, 3), call)


@pytest.mark.parametrize("name", CELLS)
def test_cell_derivatives(name):
    cell = getattr(rt, name)(2, 3, dtype=torch.float64)
    check_derivatives(cell, torch.randn(2, 2).double(), random_state(cell, 2))


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_higher_order_transforms_equal_torch(kind):
    input = torch.randn(3, 2, 2, dtype=torch.float64)

    def derivatives(module):
        def function(x):
            return module(x)[0].square().sum()

        return [
            jacrev(lambda x: module(x)[0])(input),
            jacfwd(lambda x: module(x)[0])(input),
            hessian(function)(input),
            jacrev(jacrev(function))(input),
            grad(lambda x: grad(lambda y: grad(function)(y).square().sum())(x).sum())(input),
            torch.autograd.functional.hessian(function, input, vectorize=True),
            torch.func.functionalize(function)(input),
        ]

    assert_matches(*map(derivatives, layer_and_peer(kind, 2, 3, dtype=torch.float64)))


def test_forward_mode_refuses_bad_arguments():
    layer, input = rt.GRU(2, 3), torch.randn(3, 2, 2)
    with forward_ad.dual_level(), pytest.raises(rt.ArgumentError, match="lengths"):
        layer(forward_ad.make_dual(input, input), lengths=[4, 1])


def test_second_derivative_with_tied_weights_and_a_carried_state():
    def penalty_gradient(module):
        module.weight_ih_l0 = module.weight_hh_l0
        input = torch.linspace(-1, 1, 18).double().view(3, 2, 3).requires_grad_()
        output, _ = module(*module(input))
        (slope,) = torch.autograd.grad(output.square().sum(), input, create_graph=True)
        return torch.autograd.grad(slope.norm(), list(module.parameters()))

    assert_matches(*map(penalty_gradient, layer_and_peer("lstm", 3, 3, dtype=torch.float64)))


def test_weights_changed_before_backward_are_an_error():
    layer = rt.GRU(2, 3)
    output, _ = layer(torch.randn(3, 2, 2))
    with torch.no_grad():
        layer.weight_hh_l0.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        output.sum().backward()


def test_a_gradient_of_zeros_that_has_no_memory():
    layer = rt.GRU(2, 3)
    layer(torch.randn(3, 2, 2))[0].sgn().sum().backward()
    assert not layer.weight_hh_l0.grad.any()


def stacked(results):
    return [torch.stack(parts) for parts in zip(*map(tensors_of, results), strict=True)]


@pytest.mark.parametrize("batch_first", [False, True])
def test_vmap_over_every_argument(batch_first):
    layer = rt.LSTM(2, 5, 2, bidirectional=True, batch_first=batch_first)
    arguments = (
        torch.randn(3, 4, 3, 2, requires_grad=True),
        map_tensors(lambda state: torch.randn(4, 4, 3, 5), random_state(layer, 3)),
        torch.randint(4, (3, 4)),
        torch.rand(3, 4, 3) < 0.3,
    )

    def call(input, hx, lengths, resets):
        return layer(input, hx, lengths=lengths, resets=resets)

    expected = stacked(call(*map_tensors(lambda t, v=v: t[:, v], arguments)) for v in range(4))
    actual = tensors_of(vmap(call, in_dims=1)(*arguments))
    assert_matches(actual, expected)
    sources = [arguments[0], *layer.parameters()]
    assert_matches(*(torch.autograd.grad(r[0].square().sum(), sources) for r in (actual, expected)))
    with torch.no_grad():
        assert_matches(vmap(call, in_dims=1)(*arguments), expected)


def test_vmap_over_packed_input_and_cells():
    layer, cell, data = rt.GRU(2, 3, bidirectional=True), rt.LSTMCell(2, 3), torch.randn(4, 6, 2)

    def call(rows):
        packed, h_n = layer(PackedSequence(rows, torch.tensor([3, 2, 1])))
        return packed.data, h_n, *cell(rows), *cell(rows[0])

    def slope(rows):
        return grad(lambda rows: sum(result.square().sum() for result in call(rows)))(rows)

    assert_matches(vmap(call)(data), stacked(map(call, data)))
    assert_matches(vmap(slope)(data), stacked(map(slope, data)))


def test_vmap_obeys_its_randomness_argument():
    layer, inputs = rt.GRU(2, 16, 2, dropout=0.5), torch.randn(3, 2, 2).expand(2, -1, -1, -1)
    assert_matches(*vmap(layer, randomness="same")(inputs)[0])
    assert not torch.allclose(*vmap(layer, randomness="different")(inputs)[0])
    with pytest.raises(RuntimeError, match="randomness"):
        vmap(layer)(inputs)
