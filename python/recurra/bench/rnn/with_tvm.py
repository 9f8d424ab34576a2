"""A PyTorch layer imported by TVM alone, and compiled for this CPU."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import tvm
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program

from recurra.bench.rnn.cases import RnnCase
from recurra.bench.rnn.problem import RnnProblem
from recurra.bench.rnn.torch_trials import as_state, make_layer
from recurra.bench.suite import Mode, Trial

# torch.export says this of every torch.nn layer.
warnings.filterwarnings("ignore", "The tensor attributes .*_flat_weights")


class OutputOnly(torch.nn.Module):
    """TVM's own converters drop the final states."""

    def __init__(self, layer: torch.nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, x: torch.Tensor, states: list[torch.Tensor]) -> Any:
        return self.layer(x, as_state(states))[0]


def settings(case: RnnCase, mode: Mode) -> list[str]:
    """Without PyTorch's decomposition, TVM's converters take only one layer."""
    return ["decomposed", "converters"] if case.layers == 1 else ["decomposed"]


def prepare(problem: RnnProblem, mode: Mode, setting: str, threads: int) -> Trial:
    importer = partial(from_exported_program, run_ep_decomposition=setting == "decomposed")
    return compiled_trial(importer, problem, threads)


def compiled_trial(importer: Callable[[Any], Any], problem: RnnProblem, threads: int) -> Trial:
    torch.set_num_threads(threads)  # Sets OpenMP's count, which Recurra follows.
    tvm.get_global_func("runtime.config_threadpool")(1, threads)
    x, *states = arrays = [problem.x, *problem.states.values()]
    example = (torch.tensor(x), [torch.tensor(state) for state in states])
    program = torch.export.export(OutputOnly(make_layer(torch.nn, problem)).eval(), example)
    target = tvm.target.Target({"kind": "llvm", "mcpu": tvm.target.codegen.llvm_get_system_cpu()})
    pipeline = relax.get_default_pipeline(target)  # Unlike tvm.compile's default, this one fuses.
    executable = tvm.compile(importer(program), target, relax_pipeline=pipeline)
    main = relax.VirtualMachine(executable, tvm.cpu())["main"]
    return Trial(partial(main, *map(tvm.runtime.tensor, arrays)), lambda y: {"y": y[0].numpy()})
