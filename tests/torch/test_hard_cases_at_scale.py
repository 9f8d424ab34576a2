"""Inputs whose size, number or concurrency has broken other recurrent libraries."""

import resource
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import recurra.torch as rt
import torch
from rnn_reference import (
    assert_matches,
    assert_same_bits,
    layer_and_peer,
    run_with_gradients,
    tensors_of,
)
from torch.utils.data import DataLoader

MIB = 2**20


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


@pytest.mark.parametrize("kind", ["lstm", "gru"])
@pytest.mark.parametrize(("steps", "batch"), [(600, 110), (1, 70_000), (1_000_000, 1)])
@torch.no_grad()
def test_narrow_layer_on_many_rows(kind, steps, batch):
    layer, peer = layer_and_peer(kind, 3, 8)
    input = torch.randn(steps, batch, 3)
    output, final = layer(input)

    state, start = None, 0
    for chunk in input.tensor_split(min(steps, 7)):
        before, (part, state) = state, layer(chunk, state)
        assert_matches(part, output[start : start + len(chunk)])
        assert_matches(part[:600], peer(chunk[:600], before)[0])
        start += len(chunk)
    assert_matches(state, final)


def test_sizes_past_32_bits_are_exact():
    layer = rt.LSTM(128, 128, 4, bidirectional=True, device="meta")
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        layer(torch.empty(600, 583, 128, device="meta"))
    reserve = saved[-1]
    assert reserve.shape[:3] == (4, 600, 583)
    assert reserve.nbytes >= 4 * 600 * 583 * (2 * 4 * 128) * 4 > 2**32


@pytest.mark.parametrize(("steps", "batch"), [(2**30, 2**30), (2**60, 1), (2**40, 2**6)])
def test_sizes_past_any_memory_are_refused(steps, batch):
    layer = rt.LSTM(1, 128, 4, bidirectional=True)
    with pytest.raises(RuntimeError, match=r"2\^\d\d|at most|out of memory"):
        layer(torch.zeros(1).expand(steps, batch, 1))


def test_new_shapes_leave_nothing_behind():
    layer, source = rt.LSTM(4, 16), torch.randn(50, 40, 4)
    shapes = torch.cartesian_prod(torch.arange(1, 51), torch.arange(1, 41))
    layer(source)[0].sum().backward()
    before = resident_bytes()
    for steps, batch in shapes[torch.randperm(2000)].tolist():
        layer(source[:steps, :batch])[0].sum().backward()
    assert resident_bytes() - before < 16 * MIB


@torch.no_grad()
def test_memory_levels_off_over_a_million_steps():
    cell, input, state = rt.LSTMCell(4, 8), torch.randn(1, 4), None
    for step in range(1_000_000):
        if step == 1000:
            before = resident_bytes()
        state = cell.forward(input, state)
    assert resident_bytes() - before < 4 * MIB
    assert state[0].isfinite().all()


def test_steady_training_touches_no_fresh_pages():
    layer, input = rt.LSTM(96, 128, 2, bidirectional=True), torch.randn(40, 32, 96)
    gradient, faults = torch.randn(40, 32, 256), []
    rt.empty_cache()
    for _ in range(8):
        layer.zero_grad()
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        layer(input)[0].backward(gradient)
        faults.append(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
    assert min(faults) < 16


@torch.no_grad()
def test_freed_results_are_kept_only_up_to_a_bound():
    layer, input = rt.RNN(1, 16), torch.zeros(1).expand(512, 1024, 1)
    rt.empty_cache()
    before = resident_bytes()
    outputs = [layer(input)[0] for _ in range(12)]
    assert resident_bytes() - before > 380 * MIB
    del outputs
    assert resident_bytes() - before < 270 * MIB
    rt.empty_cache()
    assert resident_bytes() - before < 8 * MIB


@pytest.mark.parametrize("kind", ["tanh", "lstm", "gru"])
@torch.no_grad()
def test_silence_reaches_zero_without_changing_the_floating_point_mode(kind):
    """Arithmetic on subnormal numbers is what makes the steps of a decaying state slow."""
    layer, _ = layer_and_peer(kind, 4, 32, bias=False)
    input = torch.cat([torch.randn(20, 2, 4), torch.zeros(3000, 2, 4)])
    output, _ = layer(input)
    assert output[19].any()
    assert not ((output != 0) & (output.abs() < torch.finfo().tiny)).any()
    assert sys.float_info.min / 2 > 0
    assert (torch.full((100_000,), 1e-38) / 4).ne(0).all()  # Large enough to use every thread.


def test_eight_python_threads_share_one_module():
    layer = rt.LSTM(24, 48, 2, bidirectional=True)
    inputs = [torch.randn(10 + index, 1 + index % 9, 24) for index in range(32)]
    expected = [run_with_gradients(layer, input) for input in inputs]
    with ThreadPoolExecutor(8) as pool:
        assert_same_bits(list(pool.map(lambda x: run_with_gradients(layer, x), inputs)), expected)


@pytest.mark.parametrize("batch", [1, 40])
def test_more_threads_than_cores(batch, set_threads):
    layer, input = rt.GRU(64, 512), torch.randn(30, batch, 64)
    set_threads(1)
    expected = run_with_gradients(layer, input)
    set_threads(32)
    assert_matches(run_with_gradients(layer, input), expected)


@pytest.mark.filterwarnings("ignore:.*fork")
@torch.no_grad()
def test_forked_data_loader_worker():
    layer, inputs = rt.LSTM(64, 128), list(torch.randn(3, 40, 16, 64))
    expected = [layer(input) for input in inputs]  # The parent's thread pool is now running.
    loader = DataLoader(
        inputs,
        batch_size=None,
        collate_fn=lambda input: [result.detach() for result in tensors_of(layer(input))],
        num_workers=1,
        multiprocessing_context="fork",
        timeout=120,
    )
    assert_matches(list(loader), expected)
