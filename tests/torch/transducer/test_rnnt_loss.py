"""`rnnt_loss`, against a float64 reference and torchaudio."""

import inspect
import os
from itertools import product

import pytest
import recurra.torch as rt
import torch
import transducer_reference as reference
from hypothesis import given, settings
from hypothesis import strategies as st
from transducer_reference import DTYPES, assert_close, labelling, random_logits, with_gradients

FRAMES, LABELS, VOCABULARY = [9, 4, 7], [3, 5, 0], 21


def check(logits, labels, blank, weights=None, epsilons=64, **options):
    ours = rt.rnnt_loss(logits, *labels, blank=blank, reduction="none", **options)
    exact = reference.wide([logits])
    normalize = options.pop("fused_log_softmax", True)
    theirs = reference.losses(exact[0], labels, blank, normalize=normalize, **options)
    assert ours.dtype == logits.dtype
    assert_close(
        with_gradients(ours, [logits], weights), with_gradients(theirs, exact, weights), epsilons
    )


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    sizes=st.lists(st.tuples(st.integers(1, 20), st.integers(0, 20)), min_size=1, max_size=4),
    vocabulary=st.integers(2, 70),
    blank=st.sampled_from([0, 1, -1]),
    dtype=st.sampled_from(DTYPES),
    fastemit=st.sampled_from([0.0, 0.3]),
    fused=st.booleans(),
)
def test_matches_the_reference(sizes, vocabulary, blank, dtype, fastemit, fused):
    torch.manual_seed(0)
    frames, labels = zip(*sizes, strict=True)
    logits = random_logits(frames, labels, vocabulary, dtype)
    spelled = labelling(frames, labels, vocabulary, blank)
    check(logits, spelled, blank, fastemit_lambda=fastemit, fused_log_softmax=fused)


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize(
    "options", [{}, {"blank": 0}, {"blank": 4, "clamp": 0.05}, {"fused_log_softmax": False}]
)
def test_matches_torchaudio(reduction, options):
    torchaudio = pytest.importorskip("torchaudio")
    logits = random_logits(FRAMES, LABELS, VOCABULARY)
    labels = labelling(FRAMES, LABELS, VOCABULARY, options.get("blank", -1))
    results = []
    for loss in (rt.rnnt_loss, torchaudio.functional.rnnt_loss):
        given = logits if options.get("fused_log_softmax", True) else logits.log_softmax(-1)
        value = loss(given, *labels, reduction=reduction, **options)
        results.append(with_gradients(value, [logits], torch.full_like(value, -1.5)))
    torch.testing.assert_close(*results, rtol=1e-5, atol=2e-5)


def test_begins_with_torchaudios_signature():
    torchaudio = pytest.importorskip("torchaudio")
    ours, theirs = (
        [(each.name, each.default) for each in inspect.signature(loss).parameters.values()]
        for loss in (rt.rnnt_loss, torchaudio.functional.rnnt_loss)
    )
    assert ours == [*theirs, ("fastemit_lambda", 0.0)]


def test_tiny_lattices_sum_over_every_path():
    frames, labels = zip(*product(range(1, 4), range(4)), strict=True)
    logits = random_logits(frames, labels, 5, torch.float64)
    spelled = labelling(frames, labels, 5, 0)
    utterances = zip(logits.log_softmax(-1), *spelled, strict=True)
    paths = [reference.loss_by_every_path(*reference.arcs(*each, 0)) for each in utterances]
    ours = rt.rnnt_loss(logits, *spelled, blank=0, reduction="none")
    assert_close(with_gradients(ours, [logits]), with_gradients(torch.stack(paths), [logits]))


def test_gradient_is_linear_in_the_weights():
    logits = random_logits(FRAMES, LABELS, VOCABULARY)
    check(logits, labelling(FRAMES, LABELS, VOCABULARY, 0), 0, torch.tensor([1.0, 0.0, -1.0]))


def test_padding_is_never_read():
    logits = random_logits(FRAMES, LABELS, VOCABULARY)
    labels = labelling(FRAMES, LABELS, VOCABULARY, 0, torch.int64)
    loss, gradient = with_gradients(rt.rnnt_loss(logits, *labels, blank=0), [logits])
    pad = (0, 0, 0, 2, 0, 3)
    padded = torch.nn.functional.pad(logits.detach(), pad)
    padded[~labels.valid(*padded.shape[1:3])] = torch.nan
    for stray in (0, VOCABULARY, -1):
        targets = torch.nn.functional.pad(labels.targets, (0, 4))
        targets[torch.arange(targets.shape[1]) >= labels.labels[:, None]] = stray
        ours = rt.rnnt_loss(padded.requires_grad_(), targets, labels.frames, labels.labels, blank=0)
        expected = [loss, torch.nn.functional.pad(gradient, pad)]
        torch.testing.assert_close(with_gradients(ours, [padded]), expected, rtol=0, atol=0)


def test_nan_stays_in_its_utterance():
    logits = random_logits(FRAMES, LABELS, VOCABULARY).detach()
    logits[1, 2, 1, 20] = torch.nan
    labels = labelling(FRAMES, LABELS, VOCABULARY, 0)
    losses = rt.rnnt_loss(logits.requires_grad_(), *labels, blank=0, reduction="none")
    gradient = with_gradients(losses, [logits])[1]
    assert losses.isnan().tolist() == gradient.isnan().flatten(1).any(1).tolist() == [0, 1, 0]


def test_impossible_tokens_are_allowed():
    logits = random_logits(FRAMES, LABELS, 40).detach()
    logits[..., 10:] = -torch.inf
    check(logits.requires_grad_(), labelling(FRAMES, LABELS, 10, 0), 0)


def test_an_offset_changes_nothing():
    logits = (random_logits(FRAMES, LABELS, VOCABULARY) + 100).detach().requires_grad_()
    labels = labelling(FRAMES, LABELS, VOCABULARY, -1)
    check(logits, labels, -1)
    assert rt.rnnt_loss(logits, *labels) == rt.rnnt_loss(logits - 100, *labels)


@pytest.mark.parametrize(
    ("frames", "labels", "dtype"),
    [
        ([5] * 6, [31, 32, 33, 63, 64, 65], torch.float32),
        ([2, 1], [300, 257], torch.float32),
        ([2000], [40], torch.float16),
        ([2000], [40], torch.float32),
    ],
)
def test_long_lattices_keep_their_accuracy(frames, labels, dtype):
    check(random_logits(frames, labels, 6, dtype), labelling(frames, labels, 6, 0), 0)


def test_strided_logits_and_labels():
    logits = torch.randn(VOCABULARY, 6, 9, 3).permute(3, 2, 1, 0).requires_grad_()
    labels = labelling(FRAMES, LABELS, VOCABULARY, 0)
    labels.targets = labels.targets.T.contiguous().T
    check(logits, labels, 0)


def test_an_empty_batch():
    logits = torch.zeros(0, 3, 2, 5, requires_grad=True)
    none = torch.zeros(0, dtype=torch.int32)
    loss = rt.rnnt_loss(logits, none[:, None], none, none, reduction="sum")
    assert loss == 0
    assert with_gradients(loss, [logits])[1].shape == logits.shape


@pytest.mark.parametrize(
    ("field", "index", "value", "message"),
    [
        ("targets", (1, 4), 0, "utterance 1 has the label 0"),
        ("targets", (1, 0), VOCABULARY, "utterance 1 has the label 21"),
        ("targets", (0, 2), -1, "utterance 0 has the label -1"),
        ("frames", 2, 0, "utterance 2 has 0 in the frame lengths; expected 1 to 9"),
        ("frames", 1, 10, "utterance 1 has 10 in the frame lengths"),
        ("labels", 2, -1, "utterance 2 has -1 in the target lengths"),
        ("labels", 0, 6, "utterance 0 has 6 in the target lengths; expected 0 to 5"),
    ],
)
def test_bad_values_name_their_utterance(field, index, value, message):
    labels = labelling(FRAMES, LABELS, VOCABULARY, 0)
    getattr(labels, field)[index] = value
    with pytest.raises(rt.ArgumentError, match=message):
        rt.rnnt_loss(random_logits(FRAMES, LABELS, VOCABULARY), *labels, blank=0)
    with pytest.raises(rt.ArgumentError, match=message):
        rt.joint_rnnt_loss(*reference.random_joint(FRAMES, LABELS, 4, VOCABULARY), *labels, blank=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"blank": 21}, "blank is 21"),
        ({"blank": 0.5}, "blank cannot be 0.5"),
        ({"reduction": "max"}, "reduction is 'max'"),
        ({"fastemit_lambda": -1}, "fastemit_lambda is -1"),
        ({"logits": torch.zeros(3, 9, 6)}, r"logits is \[3, 9, 6\]"),
        ({"logits": torch.zeros(3, 9, 5, 21)}, "utterance 1 has 5 .* third axis of logits"),
        ({"logits": torch.zeros(3, 9, 6, 21).long()}, "logits is int64"),
        ({"logits": [1.0]}, "logits is a list"),
        ({"targets": torch.ones(3, 5)}, "targets is float32"),
        ({"logit_lengths": [9, 4]}, r"\[2\]; expected \[3\]"),
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = {
        "logits": torch.zeros(3, 9, 6, 21),
        "targets": torch.ones(3, 5, dtype=torch.int32),
        "logit_lengths": FRAMES,
        "target_lengths": LABELS,
    }
    with pytest.raises(rt.ArgumentError, match=message):
        rt.rnnt_loss(**arguments | change)


@pytest.mark.skipif("RECURRA_SLOW_TESTS" not in os.environ, reason="takes 9 GB of memory")
def test_more_than_two_billion_logits():
    batch, frames, labels, vocabulary = 65, 128, 63, 4096
    logits = torch.zeros(batch, frames, labels + 1, vocabulary, dtype=torch.bfloat16)
    assert logits[:-1].numel() >= 2**31
    logits[0] = logits[-1] = torch.randn(logits.shape[1:])
    spelled = labelling([frames] * batch, [labels] * batch, vocabulary, 0)
    spelled.targets[-1] = spelled.targets[0]
    losses = rt.rnnt_loss(logits.requires_grad_(), *spelled, blank=0, reduction="none")
    gradient = with_gradients(losses, [logits])[1]
    assert losses[0] == losses[-1] != losses[1]
    assert torch.equal(gradient[0], gradient[-1])
    assert gradient[-1].abs().max() > 0.5
