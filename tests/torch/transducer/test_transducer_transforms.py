"""The transducer under autocast, `torch.compile`, export, checkpointing and `torch.func`."""

import pytest
import recurra.torch as rt
import torch
import transducer_reference as reference
from torch.utils.checkpoint import checkpoint
from transducer_reference import assert_close, labelling, random_joint, with_gradients


def fused(encoded, predicted, weight, bias, targets, frames, labels):
    return rt.joint_rnnt_loss(encoded, predicted, weight, bias, targets, frames, labels, blank=0)


def of_logits(encoded, predicted, weight, bias, targets, frames, labels):
    logits = reference.joint_logits(encoded, predicted, weight, bias)
    return rt.rnnt_loss(logits, targets, frames, labels, blank=0)


def apex_pipeline(packed):
    joint, loss = rt.TransducerJoint(packed, relu=True), rt.TransducerLoss(packed_input=packed)

    def run(encoded, predicted, weight, bias, targets, frames, labels):
        offsets = torch.cumsum(frames * (labels + 1), 0)
        rows = joint(encoded, predicted, frames, labels + 1, offsets, offsets[-1])
        logits = torch.nn.functional.linear(rows, weight, bias)
        return loss(logits, targets, frames, labels, 0, offsets, frames.max()).mean()

    return run


PADDED = {"fused": fused, "logits": of_logits, "apex": apex_pipeline(False)}
LOSSES = PADDED | {"packed": apex_pipeline(True)}


def problem(frames=(9, 4, 7), labels=(3, 5, 0), dtype=torch.float32):
    return random_joint(frames, labels, 12, 20, dtype), labelling(frames, labels, 20, 0)


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast(name, dtype):
    tensors, labels = problem()
    expected = with_gradients(fused(*tensors, *labels), tensors)
    with torch.autocast("cpu", dtype):
        loss = LOSSES[name](tensors[0].to(dtype), *tensors[1:], *labels)
    assert loss != expected[0]
    for got, want in zip(with_gradients(loss, tensors), expected, strict=True):
        assert got.dtype == torch.float32
        # A sum near zero may round to the ReLU's other side, so this is loose.
        assert (got - want).norm() < 0.1 * want.norm()


@pytest.mark.parametrize("name", LOSSES)
def test_compiles_whole_with_dynamic_shapes(name):
    compiled = torch.compile(LOSSES[name], fullgraph=True, dynamic=True, backend="aot_eager")
    for index, sizes in enumerate([((9, 4, 7), (3, 5, 0)), ((2, 17, 3, 5), (7, 1, 2, 2))]):
        tensors, labels = problem(*sizes)
        with torch.compiler.set_stance("fail_on_recompile" if index else "default"):
            actual = with_gradients(compiled(*tensors, *labels), tensors)
        assert_close(actual, with_gradients(LOSSES[name](*tensors, *labels), tensors))
    labels.targets[1, 0] = 0
    with pytest.raises(rt.ArgumentError, match="utterance 1"):
        compiled(*tensors, *labels)


def test_inductor_with_dropout():
    tensors, labels = problem()

    def loss(*tensors):
        return rt.joint_rnnt_loss(*tensors, *labels, blank=0, dropout=0.2, reduction="none")

    results = []
    with torch._inductor.config.patch(fallback_random=True):
        for function in (torch.compile(loss, fullgraph=True), loss):
            torch.manual_seed(1)
            results.append(with_gradients(function(*tensors), tensors))
    assert_close(*results)


def test_export_keeps_the_gradient():
    class Loss(torch.nn.Module):
        forward = staticmethod(fused)

    tensors, labels = problem()
    exported = torch.export.export(Loss(), (*tensors, *labels)).module()
    assert_close(*(with_gradients(f(*tensors, *labels), tensors) for f in (exported, fused)))


def test_meta_tensors_are_checked():
    tensors, labels = problem()
    meta = [each.to("meta") for each in (*tensors, *labels)]
    assert fused(*meta).shape == ()
    with pytest.raises(rt.ArgumentError, match="weight is"):
        fused(*meta[:2], meta[2].T, *meta[3:])


def test_checkpointing_repeats_the_mask():
    tensors, labels = problem()

    def loss(*tensors):
        return rt.joint_rnnt_loss(*tensors, *labels, blank=0, dropout=0.5)

    torch.manual_seed(1)
    expected = with_gradients(loss(*tensors), tensors)
    torch.manual_seed(1)
    actual = with_gradients(checkpoint(loss, *tensors, use_reentrant=False), tensors)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", PADDED)
@pytest.mark.parametrize("mapped", [0, 2])
def test_vmap_of_grad(name, mapped):
    tensors, labels = problem(dtype=torch.float64)
    stack = torch.randn(2, *tensors[mapped].shape, dtype=torch.float64)

    def loss(item):
        return PADDED[name](*tensors[:mapped], item, *tensors[mapped + 1 :], *labels)

    gradients, values = torch.vmap(torch.func.grad_and_value(loss))(stack)
    for index, item in enumerate(reference.wide(stack)):
        assert_close([values[index], gradients[index]], with_gradients(loss(item), [item]))


@pytest.mark.parametrize("name", LOSSES)
def test_other_derivatives_are_refused(name):
    tensors, labels = problem()
    (gradient,) = torch.autograd.grad(
        LOSSES[name](*tensors, *labels), tensors[0], create_graph=True
    )
    with pytest.raises(NotImplementedError, match="no second derivative"):
        gradient.square().sum().backward()
    with pytest.raises(NotImplementedError, match="jvp"):
        torch.func.jvp(lambda x: LOSSES[name](x, *tensors[1:], *labels), (gradient,), (gradient,))
