"""`joint_rnnt_loss`, against the dense float64 loss of its logits."""

from itertools import product

import pytest
import recurra.torch as rt
import torch
import transducer_reference as reference
from hypothesis import given, settings
from hypothesis import strategies as st
from transducer_reference import DTYPES, assert_close, labelling, random_joint, with_gradients

FRAMES, LABELS = [9, 4, 7], [3, 5, 0]


def both_results(tensors, labels, blank, activation="relu", weights=None, **options):
    ours = rt.joint_rnnt_loss(
        *tensors, *labels, blank=blank, activation=activation, reduction="none", **options
    )
    exact = reference.wide(tensors)
    theirs = reference.losses(reference.joint_logits(*exact, activation), labels, blank, **options)
    return with_gradients(ours, tensors, weights), with_gradients(theirs, exact, weights)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    sizes=st.lists(st.tuples(st.integers(1, 18), st.integers(0, 12)), min_size=1, max_size=4),
    width=st.sampled_from([1, 8, 9, 33, 64, 65, 130]),
    vocabulary=st.sampled_from([2, 15, 29, 49, 97, 200, 577, 1200]),
    blank=st.sampled_from([0, 1, -1]),
    dtype=st.sampled_from(DTYPES),
    activation=st.sampled_from(["relu", "relu", "tanh", "none"]),
    fastemit=st.sampled_from([0.0, 0.3]),
)
def test_matches_the_reference(sizes, width, vocabulary, blank, dtype, activation, fastemit):
    torch.manual_seed(0)
    frames, labels = zip(*sizes, strict=True)
    tensors = random_joint(frames, labels, width, vocabulary, dtype)
    spelled = labelling(frames, labels, vocabulary, blank)
    assert_close(*both_results(tensors, spelled, blank, activation, fastemit_lambda=fastemit))


def test_tiny_lattices_with_signed_weights():
    frames, labels = zip(*product(range(1, 4), range(4)), strict=True)
    weights = torch.tensor([1.0, 0.0, -1.0] * 4)
    tensors = random_joint(frames, labels, 9, 70)
    assert_close(*both_results(tensors, labelling(frames, labels, 70, 0), 0, weights=weights))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("sharpness", [0.0, 1.0, 8.0])
def test_skipped_nodes_stay_under_the_rounding(dtype, sharpness):
    """Each row of a gradient is judged alone, so that no frame or position can hide in a norm."""
    frames, labels = [200, 150], [60, 70]
    tensors = random_joint(frames, labels, 16, 64, dtype, sharpness)
    spelled = labelling(frames, labels, 64, 0)
    ours, theirs = both_results(tensors, spelled, 0)
    # A probability has the rounding of its logarithm. In float32 that is the logits', and in
    # float64, where the lattice is no wider than the rest, the loss's.
    logarithm = max(sharpness, 1) if dtype == torch.float32 else theirs[0].max()
    allowed = 64 * logarithm * torch.finfo(dtype).eps
    for got, want in zip(ours, theirs, strict=True):
        typical = want.norm(dim=-1).mean()
        assert ((got - want).norm(dim=-1) <= allowed * (want.norm(dim=-1) + typical)).all()


@pytest.mark.parametrize("sharpness", [0.0, 8.0])
def test_skips_most_nodes_but_only_a_rounding_of_any_frame_or_position(sharpness):
    tensors = random_joint([300], [100], 16, 8, sharpness=sharpness)
    spelled = labelling([300], [100], 8, 0)
    loss = rt.joint_rnnt_loss(*tensors, *spelled, blank=0, reduction="none")
    skipped = loss.grad_fn.saved_tensors[-1][0, ..., 2:].sum(-1) == 0
    log_probs = reference.joint_logits(*reference.wide(tensors)).log_softmax(-1)
    exact = reference.losses(log_probs, spelled, 0, normalize=False)
    lost = -with_gradients(exact, [log_probs])[1][0].sum(-1) * skipped
    assert skipped.float().mean() > 0.5
    assert max(lost.sum(0).max(), lost.sum(1).max()) <= 2**-24 * 1.001


def test_a_model_that_is_nearly_certain():
    """As after training: the true alignment has almost all the probability."""
    frames, labels, vocabulary = 60, 15, 64
    spelled = labelling([frames], [labels], vocabulary, 0)
    # Feature u is positive at position u, from frame 4u on, and then calls for label u.
    encoded = (torch.arange(frames)[:, None] >= 4 * torch.arange(labels)).float()[None]
    predicted = (torch.eye(labels + 1, labels) - 1.25)[None]
    weight = torch.zeros(vocabulary, labels)
    weight[spelled.targets[0], torch.arange(labels)] = 32
    bias = 12 * torch.eye(vocabulary)[0]
    tensors = [each.requires_grad_() for each in (encoded, predicted, weight, bias)]
    ours, theirs = both_results(tensors, spelled, 0)
    assert theirs[0] < 0.1
    assert_close(ours, theirs)


@pytest.mark.parametrize("activation", ["relu", "tanh", "none"])
def test_dropout_has_the_joints_mask(activation):
    tensors = random_joint(FRAMES, LABELS, 37, 90)
    labels = labelling(FRAMES, LABELS, 90, 0)
    probe = rt.TransducerJoint(dropout=True, dropout_prob=0.25, probe_mask=True)
    torch.manual_seed(1)
    probe(*tensors[:2], labels.frames, labels.labels + 1)
    torch.manual_seed(1)
    options = {"blank": 0, "activation": activation, "dropout": 0.25, "reduction": "none"}
    ours = rt.joint_rnnt_loss(*tensors, *labels, **options)
    exact = reference.wide(tensors)
    logits = reference.joint_logits(*exact, activation, probe.mask_probe[0].double() / 0.75)
    theirs = reference.losses(logits, labels, 0)
    assert_close(with_gradients(ours, tensors), with_gradients(theirs, exact))
    assert not torch.equal(ours, rt.joint_rnnt_loss(*tensors, *labels, **options))


def test_padding_is_never_read():
    tensors = random_joint(FRAMES, LABELS, 20, 70)
    labels = labelling(FRAMES, LABELS, 70, 0, torch.int64)
    expected = both_results(tensors, labels, 0)[1]
    for index, lengths in enumerate((labels.frames, labels.labels + 1)):
        padded = torch.nn.functional.pad(tensors[index].detach(), (0, 0, 0, 2))
        padded[torch.arange(padded.shape[1]) >= lengths[:, None]] = torch.nan
        tensors[index] = padded.requires_grad_()
        expected[1 + index] = torch.nn.functional.pad(expected[1 + index], (0, 0, 0, 2))
    losses = rt.joint_rnnt_loss(*tensors, *labels, blank=0, reduction="none")
    assert_close(with_gradients(losses, tensors), expected)


def test_nan_passes_the_relu():
    tensors = [each.detach() for each in random_joint(FRAMES, LABELS, 20, 70)]
    tensors[0][1, 2, 3] = torch.nan
    labels = labelling(FRAMES, LABELS, 70, 0)
    losses = rt.joint_rnnt_loss(*tensors, *labels, blank=0, reduction="none")
    assert losses.isnan().tolist() == [False, True, False]


def test_a_bias_may_rule_out_whole_blocks_of_tokens():
    tensors = random_joint(FRAMES, LABELS, 20, 1500)
    tensors[3].detach()[:1400] = -torch.inf
    labels = labelling(FRAMES, LABELS, 100, -1)
    labels.targets += 1400
    assert_close(*both_results(tensors, labels, -1))


@pytest.mark.parametrize("wanted", range(4))
def test_one_gradient_alone(wanted):
    tensors = random_joint(FRAMES, LABELS, 20, 70)
    labels = labelling(FRAMES, LABELS, 70, 0)
    every = with_gradients(rt.joint_rnnt_loss(*tensors, *labels, blank=0), tensors)
    frozen = [each if index == wanted else each.detach() for index, each in enumerate(tensors)]
    alone = with_gradients(rt.joint_rnnt_loss(*frozen, *labels, blank=0), [tensors[wanted]])
    assert torch.equal(alone[1], every[1 + wanted])


def test_no_bias_and_strided_tensors():
    tensors = random_joint(FRAMES, LABELS, 20, 70)
    tensors[3] = torch.zeros(70, requires_grad=True)
    labels = labelling(FRAMES, LABELS, 70, 0)
    strided = [each.mT.contiguous().mT for each in tensors[:3]]
    ours = rt.joint_rnnt_loss(*strided, None, *labels, blank=0, reduction="none")
    assert_close(with_gradients(ours, tensors[:3]), both_results(tensors, labels, 0)[1][:4])


def test_an_empty_batch_and_a_gradient_of_zeros():
    tensors = random_joint(FRAMES, LABELS, 20, 70)
    labels = labelling(FRAMES, LABELS, 70, 0)
    none = [each[:0] for each in (*tensors[:2], *labels)]
    for loss in (
        rt.joint_rnnt_loss(*none[:2], *tensors[2:], *none[2:], blank=0, reduction="sum"),
        rt.joint_rnnt_loss(*tensors, *labels, blank=0, reduction="none").sgn(),
    ):
        assert not any(each.any() for each in with_gradients(loss, tensors)[1:])


def test_results_repeat_bit_for_bit():
    frames, labels = [50, 31, 44], [20, 9, 15]
    tensors, spelled = random_joint(frames, labels, 70, 700), labelling(frames, labels, 700, 0)
    first, *others = (
        with_gradients(rt.joint_rnnt_loss(*tensors, *spelled, blank=0), tensors) for _ in range(3)
    )
    for other in others:
        torch.testing.assert_close(other, first, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"predicted": torch.zeros(3, 6, 5)}, r"predicted is \[3, 6, 5\]; expected \[3, 6, 4\]"),
        ({"predicted": torch.zeros(3, 5, 4)}, "utterance 1 has 5 .* rows of predicted"),
        ({"weight": torch.zeros(4, 7)}, r"weight is \[4, 7\]"),
        ({"weight": torch.zeros(7, 4).double()}, "weight is float64; expected float32"),
        ({"bias": torch.zeros(6)}, r"bias is \[6\]; expected \[7\]"),
        ({"activation": "gelu"}, "activation is 'gelu'"),
        ({"activation": torch.nn.ReLU()}, "activation is a ReLU"),
        ({"dropout": 1.5}, "dropout is 1.5"),
    ],
)
def test_bad_arguments_are_named(change, message):
    names = ["encoded", "predicted", "weight", "bias", "targets", "encoded_lengths"]
    values = [*random_joint(FRAMES, LABELS, 4, 7), labelling(FRAMES, LABELS, 7, 0).targets, FRAMES]
    arguments = dict(zip(names, values, strict=True)) | change
    with pytest.raises(rt.ArgumentError, match=message):
        rt.joint_rnnt_loss(**arguments, target_lengths=LABELS, blank=0)
