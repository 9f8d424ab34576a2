"""The runner reports a contender's faults and its memory truthfully."""

import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from itertools import count

import pytest
from faulty_contender import HELD_BYTES
from recurra.bench import timing
from recurra.bench.rnn import OPENVINO, SUITE
from recurra.bench.rnn.cases import RnnCase
from recurra.bench.runner import Request, run
from recurra.bench.suite import Contender
from recurra.bench.tables import print_results
from recurra.bench.worker import JobError, Worker
from rich.console import Console

FAULTS = {
    "crashes": "crashed: Killed",
    "raises": "NotImplementedError: no such cell",
    "rounds": "y has relative error",
    "gives-nan": "y has relative error nan",
}


@pytest.fixture(scope="module")
def results():
    ours = Contender("faulty", "faulty_contender", ("numpy",), reports_memory=True)
    broken = Contender("broken", "no_such_module", ("numpy",))
    cases = [RnnCase(name, "gru", 3, 4, 1, 1, 5, 2) for name in (*FAULTS, "caches", "frees")]
    suite = replace(SUITE, ours=ours)
    request = Request(suite, cases, [broken], ["training"], [1], 0.001, memory=True, plans=False)
    return run(request, lambda description: None)


def row_of(results, name):
    return next(row for row in results.rows if row.case.name == name)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_reported_and_not_timed(results, fault):
    assert row_of(results, fault).ours.seconds is None
    console = Console(markup=False, highlight=False, color_system=None)
    with console.capture() as output:
        print_results(console, results, details=True)
    lines = output.get().splitlines()
    assert any(f"faulty failed on {fault}," in line and FAULTS[fault] in line for line in lines)


def test_a_peer_that_cannot_be_imported_fails_every_case(results):
    for row in results.rows:
        assert "no_such_module" in row.peers["broken"].failures[0].failure
        assert row.speedup() is None


@pytest.mark.parametrize("name", ["caches", "frees"])
def test_peak_memory_counts_what_is_kept_and_what_is_freed(results, name):
    assert row_of(results, name).ours.peak_memory_bytes == pytest.approx(HELD_BYTES, rel=0.1)


@pytest.mark.parametrize(
    ("budget", "to_beat", "calls"),
    [(199, 1.0, 100), (199, 0.5, 25), (3, 1.0, 5), (0.1, 1.0, 3), (0.1, 0.5, 1)],
)
def test_the_number_of_calls_follows_the_budget(monkeypatch, budget, to_beat, calls):
    monkeypatch.setattr(timing, "perf_counter", count().__next__)
    assert timing.time_calls(lambda: None, budget, to_beat) == [1] * calls


def test_openvino_is_imported_without_its_telemetry():
    if missing := OPENVINO.missing_packages():
        pytest.skip(f"needs {missing}")
    program = (
        f"import sys, {OPENVINO.module}; "
        "print([name for name, module in sys.modules.items() if module and 'telemetry' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_a_worker_refuses_to_fork_a_loaded_engine():
    with closing(Worker("recurra._core")) as worker:
        worker.wait_until_ready()
        with pytest.raises(JobError, match="before the fork"):
            worker.call(int)
