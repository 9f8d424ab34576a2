"""What needs a real GPU. `recurra check` compares the values."""

import pytest
import recurra.torch as rt
import torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture
def step():
    """A training step, and the lengths that it reads from the device."""
    layer = rt.LSTM(24, 40, num_layers=2, bidirectional=True).cuda()
    input = torch.randn(20, 3, 24, device="cuda")
    lengths = torch.tensor([20, 4, 11], device="cuda")

    def run(module=layer):
        output = module(input, lengths=lengths)[0]
        return [output.detach(), *torch.autograd.grad(output.square().sum(), layer.parameters())]

    return run, lengths, layer


def test_a_graph_replays_with_new_lengths(step):
    run, lengths, _ = step
    side = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        run()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured = run()
    lengths.copy_(torch.tensor([0, 20, 7]))
    graph.replay()
    torch.testing.assert_close(captured, run(), rtol=0, atol=0)


def test_a_side_stream_gives_the_same_bits(step):
    expected = step[0]()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        queued = [step[0]() for _ in range(200)]
    torch.cuda.synchronize()
    torch.testing.assert_close(queued, [expected] * 200, rtol=0, atol=0)


@pytest.mark.parametrize("backend", ["aot_eager", "cudagraphs"])
def test_compiled_matches_eager(step, backend):
    run, _, layer = step
    compiled = torch.compile(layer, fullgraph=True, backend=backend)
    torch.testing.assert_close(run(compiled), run())


def test_dropout_masks_are_the_cpus(monkeypatch):
    layer = rt.GRU(8, 8, num_layers=2, dropout=0.5).double()
    input = torch.randn(6, 3, 8, dtype=torch.float64)
    monkeypatch.setattr(
        torch, "randint", lambda _, size, device: torch.arange(*size, device=device)
    )
    expected = layer(input)[0]
    torch.testing.assert_close(layer.cuda()(input.cuda())[0].cpu(), expected)


def test_lengths_on_the_host_are_still_refused():
    with pytest.raises(ValueError, match=r"lengths\[1\] is 6"):
        rt.GRU(4, 4).cuda()(torch.randn(5, 2, 4, device="cuda"), lengths=[5, 6])


def test_more_than_two_to_the_31_logits():
    if torch.cuda.mem_get_info()[0] < 12 * 2**30:
        pytest.skip("needs 12 GiB of GPU memory")
    one = torch.randn(1, 256, 64, 8200, device="cuda", dtype=torch.float16)
    logits = one.repeat(17, 1, 1, 1).requires_grad_()
    targets = torch.ones(17, 63, dtype=torch.int32, device="cuda")
    frames = targets[:, 0] * 256
    losses = rt.rnnt_loss(logits, targets, frames, frames // 4 - 1, reduction="none")
    (gradient,) = torch.autograd.grad(losses.sum(), logits)
    assert losses[0] == losses[-1]
    assert torch.equal(gradient[0], gradient[-1])
