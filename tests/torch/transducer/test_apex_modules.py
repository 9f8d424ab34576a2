"""`TransducerJoint` and `TransducerLoss`, as a program written for apex uses them."""

import pytest
import recurra.torch as rt
import torch
import transducer_reference as reference
from transducer_reference import DTYPES, assert_close, labelling, with_gradients

FRAMES, LABELS = [9, 4, 7], [3, 5, 0]


def packing(frames, positions):
    offsets = torch.cumsum(frames * positions, 0)
    return {"batch_offset": offsets, "packed_batch": offsets[-1]}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("width", [8, 9, 509, 512])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("dropout", [False, True])
def test_joint(dtype, width, packed, relu, dropout):
    f, g = reference.random_joint(FRAMES, LABELS, width, 2, dtype)[:2]
    labels = labelling(FRAMES, LABELS, 2, 0)
    lengths = (labels.frames, labels.labels + 1)
    joint = rt.TransducerJoint(packed, relu, dropout, dropout_prob=0.25, probe_mask=True)
    output = joint(f, g, *lengths, **packing(*lengths))
    (mask,) = joint.mask_probe
    assert (mask.dtype, mask.shape, output.dtype) == (torch.uint8, output.shape, dtype)
    valid = labels.valid(f.shape[1], g.shape[1])
    grad = torch.randn_like(output)
    if not packed:
        assert (output[~valid] == -1).all()
        assert not mask[~valid].any()
        grad[~valid] = torch.nan
    gradients = torch.autograd.grad(output, [f, g], grad)
    if not packed:
        output, mask, grad = output[valid], mask[valid], grad[valid]

    exact = reference.wide([f, g])
    sums = (exact[0][:, :, None] + exact[1][:, None])[valid]
    passes = sums > 0 if relu else torch.ones_like(sums, dtype=torch.bool)
    assert not mask[~passes].any()
    spread = 4 * (0.25 * 0.75 / passes.sum()) ** 0.5
    assert abs(mask[passes].double().mean() - (0.75 if dropout else 1)) <= spread * dropout
    expected = sums * mask / (0.75 if dropout else 1)
    assert_close([output, *gradients], with_gradients(expected, exact, grad), epsilons=4)


def test_dropout_follows_the_seed_and_the_mode():
    f, g = torch.ones(2, 5, 64), torch.ones(2, 4, 64)
    joint = rt.TransducerJoint(dropout=True, dropout_prob=0.5)
    torch.manual_seed(3)
    first, second = joint(f, g, [5, 5], [4, 4]), joint(f, g, [5, 5], [4, 4])
    torch.manual_seed(3)
    assert torch.equal(first, joint(f, g, [5, 5], [4, 4]))
    assert len(torch.cat([first, second]).flatten(0, 2).unique(dim=0)) == 2 * 2 * 5 * 4
    assert (joint.eval()(f, g, [5, 5], [4, 4]) == 2).all()
    assert joint.mask_probe is None


def test_joint_of_empty_utterances():
    f, g = torch.ones(2, 3, 4, requires_grad=True), torch.ones(2, 2, 4, requires_grad=True)
    output = rt.TransducerJoint()(f, g, [0, 3], [2, 0])
    assert (output == -1).all()
    assert not any(each.any() for each in torch.autograd.grad(output.sum(), [f, g]))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("packed", [False, True])
def test_loss_and_its_lattice(dtype, packed):
    x = reference.random_logits(FRAMES, LABELS, 19, dtype)
    labels = labelling(FRAMES, LABELS, 19, 18)
    offsets = packing(labels.frames, labels.labels + 1)["batch_offset"]
    given = x[labels.valid(*x.shape[1:3])] if packed else x
    debug_list = []
    loss = rt.TransducerLoss(packed_input=packed)
    ours = loss(given, *labels, 18, offsets, labels.frames.max(), debug_list)
    weights = torch.tensor([1.0, -2.0, 0.5])
    exact = reference.wide([x])
    theirs = reference.losses(exact[0], labels, 18)
    assert ours.dtype == dtype
    assert_close(with_gradients(ours, [x], weights), with_gradients(theirs, exact, weights))

    alpha, beta = debug_list
    assert alpha.shape == beta.shape == x.shape[:3]
    for index, utterance in enumerate(zip(exact[0].log_softmax(-1), *labels, strict=True)):
        stay, emit = reference.arcs(*utterance, 18)
        frames, positions = stay.shape
        backwards = reference.alphas(stay.roll(1, 0).flip(0, 1), emit.flip(0, 1)).flip(0, 1)
        expected = [reference.alphas(stay, emit), backwards + stay[-1, -1]]
        assert_close([each[index, :frames, :positions] for each in debug_list], expected)
    assert (alpha[~labels.valid(*x.shape[1:3])] == -torch.inf).all()
    loss(given, *labels, 18, offsets, 9, debug_list)
    assert len(debug_list) == 2


def test_packed_pipeline_equals_the_fused_loss():
    f, g, weight, bias = tensors = reference.random_joint(FRAMES, LABELS, 24, 70)
    labels = labelling(FRAMES, LABELS, 70, 0)
    packed = packing(labels.frames, labels.labels + 1)
    joint = rt.TransducerJoint(pack_output=True, relu=True)
    x = joint(f, g, labels.frames, labels.labels + 1, **packed) @ weight.T + bias
    loss = rt.TransducerLoss(packed_input=True)(x, *labels, 0, packed["batch_offset"], 9)
    fused = rt.joint_rnnt_loss(*tensors, *labels, blank=0, reduction="none")
    assert_close(with_gradients(loss, tensors), with_gradients(fused, tensors))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([3, 2], [2, 2]), "needs batch_offset"),
        (([3, 4], [2, 2], [6, 14], 14), "utterance 1 has 4 in the frame lengths"),
        (([3, 2], [3, 2], [9, 13], 13), "utterance 0 has 3 in the predictor's lengths"),
        (([3, 2], [2, 2], [0, 6], 10), "utterance 0 has the packed offset 0; expected 6"),
        (([3, 2], [2, 2], [6, 10], 9), "9 packed rows; expected 10"),
    ],
)
def test_bad_packing_is_refused(arguments, message):
    with pytest.raises(rt.ArgumentError, match=message):
        rt.TransducerJoint(pack_output=True)(torch.ones(2, 3, 4), torch.ones(2, 2, 4), *arguments)


def test_packed_loss_refuses_a_short_max_f_len():
    loss, x, label = rt.TransducerLoss(packed_input=True), torch.ones(6, 4), torch.tensor([[1]])
    with pytest.raises(rt.ArgumentError, match="needs batch_offset and max_f_len"):
        loss(x, label, [3], [1], 0)
    with pytest.raises(rt.ArgumentError, match="utterance 0 has 3 in the frame lengths"):
        loss(x, label, [3], [1], 0, [6], 2)
