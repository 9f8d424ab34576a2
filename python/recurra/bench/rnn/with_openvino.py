"""OpenVINO's CPU plug-in, tuned for latency and held to float32."""

import sys
from functools import partial
from typing import Any

from recurra.bench.rnn.cases import RnnCase
from recurra.bench.rnn.onnx_graph import OnnxGraph
from recurra.bench.rnn.problem import RnnProblem
from recurra.bench.suite import Mode, Trial

# OpenVINO's conversion tool sends telemetry on import. The runtime works without it.
_BLOCKED: dict[str, Any] = {"openvino.tools.ovc": None, "openvino_telemetry": None}
sys.modules.update(_BLOCKED)

import openvino  # noqa: E402


def settings(case: RnnCase, mode: Mode) -> list[str]:
    return ["latency"]


def prepare(problem: RnnProblem, mode: Mode, setting: str, threads: int) -> Trial:
    graph = OnnxGraph(problem)
    core = openvino.Core()
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",  # The default is bfloat16 where the CPU has it.
    }
    model = core.compile_model(core.read_model(graph.serialize()), "CPU", config)
    request = model.create_infer_request()
    for name, array in graph.inputs.items():
        request.get_tensor(name).data[...] = array
    return Trial(
        partial(request.infer, share_outputs=True),
        lambda outputs: graph.read([outputs[name] for name in graph.outputs]),
    )
