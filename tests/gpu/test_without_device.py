"""The commands and the Python GPU paths, as far as they go with no GPU."""

import pytest
import recurra.torch as rt
import torch
from recurra import cli, machine
from recurra.bench import gpu, jobs
from recurra.bench.gpu import trials, with_fused_loss, with_recurra, with_torch
from recurra.check import backends, operations
from recurra.torch import _layers
from torch._subclasses import FakeTensorMode


def test_check_passes(capsys):
    assert cli.main(["check"]) == 0
    assert "Every result matches" in capsys.readouterr().out


def test_check_fails_on_a_wrong_result(monkeypatch, capsys):
    right = operations.OPERATIONS["tanh RNN"]
    wrong = right._replace(ours=lambda *tensors: [each * 1.001 for each in right.ours(*tensors)])
    monkeypatch.setattr(operations, "OPERATIONS", {"scaled": wrong})
    monkeypatch.setattr(backends, "PRECISIONS", backends.PRECISIONS[1:2])
    assert cli.main(["check"]) == 1
    assert "scaled in float32 has error 1.0e-03" in capsys.readouterr().out


def test_a_missing_backend_says_how_to_build_it():
    assert any("RECURRA_GPU=" in reason for reason in machine.gpus()[1])


def test_lengths_for_a_gpu_are_checked_on_the_host():
    _layers._check_lengths(torch.tensor([0, 5]), steps=5)
    with pytest.raises(ValueError, match=r"lengths\[1\] is 6; expected 0 to 5"):
        _layers._check_lengths(torch.tensor([0, 6]), steps=5)


@pytest.mark.filterwarnings("ignore:Accessing the data pointer")  # by torch.nn's constructor
def test_gpu_tensors_reach_our_operator():
    with FakeTensorMode(), torch.no_grad(), torch.profiler.profile() as profile:
        layer = rt.GRU(4, 6, device="cuda")
        output, _ = layer(torch.empty(5, 2, 4, device="cuda"))
    assert (output.device.type, output.shape) == ("cuda", (5, 2, 6))
    assert "recurra::rnn" in {event.name for event in profile.events()}


def test_a_loop_under_autocast_casts_each_weight_once():
    with FakeTensorMode(), torch.no_grad(), torch.profiler.profile(record_shapes=True) as profile:
        cell, input = rt.GRUCell(4, 6, device="cuda"), torch.empty(2, 4, device="cuda")
        torch.set_autocast_enabled("cuda", True)  # torch.autocast would decline without a GPU.
        try:
            for _ in range(2):
                cell(input)
        finally:
            torch.set_autocast_enabled("cuda", False)
            torch.clear_autocast_cache()
    shapes = [event.input_shapes[0] for event in profile.events() if event.name == "aten::to"]
    assert shapes.count([18, 6]) == 1


def test_the_gpu_benchmark_says_that_there_is_no_gpu(capsys):
    if machine.gpus()[0]:
        pytest.skip("needs there to be no GPU")
    with pytest.raises(SystemExit):
        cli.main(["bench", "gpu"])
    assert "there is no GPU to time" in capsys.readouterr().err


@pytest.mark.parametrize("contender", [with_recurra, with_torch])
@pytest.mark.parametrize("precision", ["tf32", "bfloat16"])
def test_the_gpu_benchmarks_trials_match_the_reference(monkeypatch, contender, precision):
    monkeypatch.setattr(trials, "DEVICE", "cpu")
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    case = gpu.SUITE.parse_shape(f"input=5,hidden=8,time=6,batch=3,ragged=1,precision={precision}")
    problem = gpu.SUITE.make_problem(case)
    for mode, expected in gpu.SUITE.reference(problem, case.modes).items():
        with backends.allowing_tf32(False):  # Puts back the switches that a trial sets.
            trial = contender.prepare(problem, mode, "eager", 1)
        with trial.context:
            error = jobs.check(trial.read(trial.run()), expected)
        assert (error > 1e-4) == (precision == "bfloat16")


def test_the_fused_loss_benchmark_matches_its_reference(monkeypatch):
    monkeypatch.setattr(trials, "DEVICE", "cpu")
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    suite = gpu.TRANSDUCER_SUITE
    problem = suite.make_problem(
        suite.parse_shape("batch=3,frames=9,labels=4,width=16,vocabulary=7")
    )
    trial = with_fused_loss.prepare(problem, "training", "eager", 1)
    assert (
        jobs.check(trial.read(trial.run()), suite.reference(problem, ["training"])["training"]) > 0
    )
