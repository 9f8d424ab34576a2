"""onnxruntime's recurrent operators, called plainly or on buffers bound beforehand."""

import os
from functools import partial

from recurra.bench.rnn.cases import RnnCase
from recurra.bench.rnn.onnx_graph import OnnxGraph
from recurra.bench.rnn.problem import RnnProblem
from recurra.bench.suite import Mode, Trial

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Official builds report to their vendor by default.

import onnxruntime


def settings(case: RnnCase, mode: Mode) -> list[str]:
    return ["bound buffers", "run"] if case.time == 1 else ["bound buffers"]


def prepare(problem: RnnProblem, mode: Mode, setting: str, threads: int) -> Trial:
    graph = OnnxGraph(problem)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph.serialize(), options, ["CPUExecutionProvider"])
    if setting == "run":
        return Trial(partial(session.run, list(graph.outputs), graph.inputs), graph.read)
    binding = session.io_binding()
    for name, array in graph.inputs.items():
        binding.bind_cpu_input(name, array)
    for name, array in graph.outputs.items():
        binding.bind_output(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    return Trial(
        partial(session.run_with_iobinding, binding),
        lambda _: graph.read(list(graph.outputs.values())),
    )
