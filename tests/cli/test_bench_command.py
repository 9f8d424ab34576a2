"""`recurra bench`, as a user runs it."""

import json
import subprocess
import sys
from random import Random
from statistics import geometric_mean

import pytest
from recurra.bench.rnn import SUITE
from recurra.bench.rnn.cases import GATES
from recurra.cli import main

pytest.importorskip("torch")

ODD_NAME = r"[b]$\x$:o:"
SHAPES = [
    f"name={ODD_NAME},cell=lstm,input=5,hidden=9,time=6,batch=4,layers=2,directions=2,ragged=1",
    "name=step,cell=gru,input=3,hidden=8,time=1,layers=2",
]


@pytest.fixture(scope="module")
def bench_run(tmp_path_factory):
    pytest.importorskip("matplotlib")
    folder = tmp_path_factory.mktemp("bench")
    command = [sys.executable, "-m", "recurra", "bench", "--budget", "0.002", "--threads", "1"]
    command += ["--plan", "--details", "--json", "results.json", "--chart", "chart.svg"]
    command += [f"--shape={shape}" for shape in SHAPES]
    process = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process, json.loads((folder / "results.json").read_text()), folder


@pytest.mark.parametrize("contender", [SUITE.ours, *SUITE.peers], ids=lambda each: each.name)
def test_contender_matches_the_reference_and_is_timed(bench_run, contender):
    if missing := contender.missing_packages():
        pytest.skip(f"needs {missing}")
    rows = [row for row in bench_run[1]["rows"] if row["mode"] in contender.modes]
    assert len(rows) == len(SHAPES) * len(contender.modes)
    for row in rows:
        measurement = row["contenders"][contender.name]
        assert measurement["seconds"] > 0
        for attempt in measurement["attempts"]:
            assert attempt["failure"] is None
            assert attempt["relative_error"] < 1e-5
        has_memory = contender.reports_memory and row["mode"] == "training"
        assert (measurement["peak_memory_bytes"] is not None) == has_memory


def test_ratios_are_against_the_fastest_peer(bench_run):
    report = bench_run[1]
    for row in report["rows"]:
        times = {name: each["seconds"] for name, each in row["contenders"].items()}
        ours = times.pop("recurra")
        assert row["speedup"] == pytest.approx(min(times.values()) / ours)
        assert row["share_of_peak"] == pytest.approx(row["gflops"] / report["peak_gflops"])
    means = [group["mean_speedup"] for group in report["summary"].values()]
    assert geometric_mean(means) == pytest.approx(
        geometric_mean(row["speedup"] for row in report["rows"])
    )


def test_progress_tables_plans_and_chart_keep_the_users_text(bench_run):
    process, report, folder = bench_run
    assert f"{ODD_NAME}, training: recurra" in process.stderr
    assert f"Plan for {ODD_NAME}, training:\n{report['rows'][1]['plan']}" in process.stdout
    assert f"\n{ODD_NAME} " in process.stdout
    assert ODD_NAME in (folder / "chart.svg").read_text()


def test_listed_cases_are_valid_shapes(capsys):
    assert main(["bench", "--list"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == len(SUITE.cases)
    for line, case in zip(lines, SUITE.cases, strict=True):
        name, shape = line.split()
        assert name == case.name
        assert SUITE.parse_shape(shape).flops("inference") == case.flops("inference")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--cases nothing*", "no case matches 'nothing*'"),
        ("--cases vad-step --modes training", "none of these cases is timed in training"),
        ("--peers keras", "unknown peer 'keras'"),
        ("--threads 0", "--threads must be from 1"),
        ("--threads 100000", "--threads must be from 1"),
        ("--budget nan", "--budget must be a positive"),
        ("--shape input=4,hidden=4", "needs time=N"),
        ("--shape input=4,hidden=-4,time=2", "hidden is '-4'"),
        ("--shape input=4,hidden=4,time=2,depth=3", "no key 'depth'"),
        ("--shape input=4,hidden=4,time=2,cell=sru", "cell is 'sru'"),
        ("--shape input=4,hidden=4,time=2,directions=3", "directions is '3'"),
        ("--shape input=4,hidden=4000000,time=2", "GB of memory"),
        ("--json no/such/folder.json", "does not exist"),
        ("--chart chart.docx", "--chart needs"),
    ],
)
def test_bad_options_are_refused_before_any_timing(arguments, message, capsys):
    with pytest.raises(SystemExit) as exit_info:
        main(["bench", *arguments.split()])
    assert exit_info.value.code == 2
    assert message in capsys.readouterr().err


def test_a_sweep_repeats_from_its_seed_and_spans_its_ranges():
    def draw(seed):
        random = Random(seed)
        return [SUITE.draw_case(random) for _ in range(400)]

    cases = draw(1)
    assert cases == draw(1) != draw(2)
    assert {case.cell for case in cases} == set(GATES)
    assert any(case.hidden % 2 for case in cases) and any(case.ragged for case in cases)
    for size, low, high in (("hidden", 10, 1500), ("batch", 1, 400), ("time", 1, 3000)):
        values = [getattr(case, size) for case in cases]
        assert min(values) <= low and max(values) >= high
