"""The transducer's benchmark suite: every contender gives the reference's results."""

import importlib

import pytest
from recurra.bench import jobs
from recurra.bench.transducer import SUITE
from recurra.bench.transducer.cases import GROUPS, parse_shape

torch = pytest.importorskip("torch")
pytest.importorskip("torchaudio")


@pytest.mark.parametrize("operation", GROUPS)
def test_contenders_match_the_reference(operation):
    case = parse_shape(f"operation={operation},batch=3,frames=30,labels=9,width=20,vocabulary=17")
    (mode,) = case.modes
    problem = SUITE.make_problem(case)
    expected = SUITE.reference(problem, case.modes)[mode]
    assert all(each.value.any() for each in expected.values())
    for contender in (SUITE.ours, *SUITE.peers):
        module = importlib.import_module(contender.module)
        for setting in module.settings(case, mode):
            trial = module.prepare(problem, mode, setting, torch.get_num_threads())
            with trial.context:
                assert jobs.check(trial.read(trial.run()), expected) < 1e-4


def test_decoding_emits_about_as_many_tokens_as_labels():
    case = parse_shape("operation=decode,batch=4,frames=200,labels=50,width=32,vocabulary=40")
    counts = (SUITE.make_problem(case).constants["tokens"] > 0).sum(1)
    assert abs(counts - case.lengths()[1]).max() <= 6


def test_listed_cases_can_be_given_as_shapes():
    assert [parse_shape(f"{case},name={case.name}") for case in SUITE.cases] == list(SUITE.cases)


@pytest.mark.parametrize(
    "change", ["operation=beam", "width=0", "hidden=4", "vocabulary=1", "frames=99999999999999"]
)
def test_bad_shapes_are_refused(change):
    with pytest.raises(ValueError, match="--shape"):
        parse_shape(f"batch=3,frames=30,labels=9,width=20,vocabulary=17,{change}")
