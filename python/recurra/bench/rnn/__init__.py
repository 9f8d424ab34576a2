"""The recurrent layers, through `recurra.torch` or `recurra.jax`, in float32 on the CPU."""

from dataclasses import replace

from recurra.bench.rnn.cases import CASES, draw_case, parse_shape
from recurra.bench.rnn.plan import describe_plan
from recurra.bench.rnn.problem import make_problem
from recurra.bench.rnn.reference import reference
from recurra.bench.suite import Contender, Suite

RECURRA = Contender(
    "recurra",
    f"{__name__}.with_recurra",
    ("recurra", "torch"),
    preload=f"{__name__}.torch_trials",
    reports_memory=True,
)
TORCH = Contender("torch", f"{__name__}.with_torch", ("torch",), reports_memory=True)
ONNXRUNTIME = Contender(
    "onnxruntime", f"{__name__}.with_onnxruntime", ("onnxruntime", "onnx"), modes=("inference",)
)
OPENVINO = Contender(
    "openvino", f"{__name__}.with_openvino", ("openvino", "onnx"), modes=("inference",)
)
JAX = Contender("jax", f"{__name__}.with_jax", ("jax",), threads_fixed_at_start=True)

SUITE = Suite(
    name="rnn",
    cases=CASES,
    parse_shape=parse_shape,
    make_problem=make_problem,
    reference=reference,
    ours=RECURRA,
    peers=[TORCH, ONNXRUNTIME, OPENVINO, JAX],
    describe_plan=describe_plan,
    draw_case=draw_case,
)

JAX_SUITE = replace(
    SUITE,
    name="jax",
    ours=Contender(
        "recurra",
        f"{__name__}.with_recurra_jax",
        ("recurra", "jax"),
        preload=f"{__name__}.jax_trials",
        threads_fixed_at_start=True,
    ),
    peers=[JAX, replace(RECURRA, name="recurra.torch", reports_memory=False)],
)
