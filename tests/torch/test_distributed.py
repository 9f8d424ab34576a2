"""Two ranks under DistributedDataParallel give one process's gradients."""

from datetime import timedelta

import recurra.torch as rt
import torch
from rnn_reference import assert_matches
from torch import distributed


def gradients(wrap, sequences):
    torch.manual_seed(0)
    layer = rt.LSTM(4, 6, 2, bidirectional=True)
    input, lengths = torch.randn(5, 4, 4), torch.tensor([5, 2, 0, 4])
    model = wrap(layer)
    for _ in range(2):  # The second step uses rebuilt buckets.
        model.zero_grad()
        model(input[:, sequences], lengths=lengths[sequences])[0].square().mean().backward()
    return [parameter.grad for parameter in layer.parameters()]


def run_rank(rank, folder):
    store = distributed.FileStore(str(folder / "store"), 2)
    distributed.init_process_group(
        "gloo", store=store, rank=rank, world_size=2, timeout=timedelta(seconds=300)
    )
    result = gradients(torch.nn.parallel.DistributedDataParallel, slice(2 * rank, 2 * rank + 2))
    torch.save(result, folder / f"{rank}.pt")
    distributed.barrier()
    distributed.destroy_process_group()


def test_two_ranks_give_the_gradients_of_one_process(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(run_rank, (tmp_path,), nprocs=2)
    expected = gradients(lambda layer: layer, slice(None))
    for rank in range(2):
        assert_matches(torch.load(tmp_path / f"{rank}.pt"), expected)
