"""The benchmark's NumPy reference against PyTorch in float64."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recurra.bench.jobs import check
from recurra.bench.rnn.cases import GATES, RnnCase
from recurra.bench.rnn.problem import make_problem
from recurra.bench.rnn.reference import reference
from recurra.bench.suite import MODES

torch = pytest.importorskip("torch")

from recurra.bench.rnn.torch_trials import layer_trial  # noqa: E402

sizes = st.integers(1, 6)
shapes = st.tuples(sizes, sizes, st.integers(1, 3), st.integers(1, 2), sizes, sizes, st.booleans())


@pytest.fixture
def float64_modules():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def in_float64(problem):
    def widen(arrays):
        return {name: array.astype(float) for name, array in arrays.items()}

    wide = {"weights": widen(problem.weights), "states": widen(problem.states)}
    return type(problem)(**vars(problem) | wide | widen({"x": problem.x, "dy": problem.dy}))


@pytest.mark.usefixtures("float64_modules")
@pytest.mark.parametrize("cell", GATES)
def test_reference_matches_torch(cell):
    @settings(max_examples=10, derandomize=True, deadline=None)
    @given(shapes)
    def matches(shape):
        problem = make_problem(RnnCase("random", cell, *shape))
        for mode, expected in reference(problem, MODES).items():
            trial = layer_trial(torch.nn, in_float64(problem), mode, ragged_as="packed")
            with trial.context:
                actual = trial.read(trial.run())
            assert actual.keys() == expected.keys()
            assert check(actual, expected) < 1e-5

    matches()


def test_flops_count_only_valid_steps():
    full, ragged = (RnnCase("", "lstm", 10, 20, 2, 2, 40, 8, ragged=r) for r in (False, True))
    per_step = 2 * 2 * 80 * ((10 + 20) + (40 + 20))
    assert full.flops("inference") == per_step * 40 * 8
    assert ragged.flops("training") == 3 * per_step * ragged.lengths().sum()
    assert 10 <= ragged.lengths().min() < ragged.lengths().max() == 40
