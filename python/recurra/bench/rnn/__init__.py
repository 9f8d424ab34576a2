"""The recurrent layers, through each of Recurra's front ends, in float32 on the CPU."""

from dataclasses import replace
from random import Random

from recurra.bench.rnn.cases import CASES, UNROLLABLE_CASES, RnnCase, draw_case, parse_shape
from recurra.bench.rnn.plan import describe_plan
from recurra.bench.rnn.problem import make_problem
from recurra.bench.rnn.reference import output_reference, reference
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


def _parse_for_inference(text: str) -> RnnCase:
    return replace(parse_shape(text), train=False)


def _draw_for_inference(random: Random) -> RnnCase:
    return replace(draw_case(random), train=False)


def _parse_for_tvm(text: str) -> RnnCase:
    if (case := _parse_for_inference(text)).ragged:
        raise ValueError("--shape: TVM's own importer has no ragged batches")
    return case


FROZEN_SUITE = replace(
    SUITE,
    name="frozen",
    cases=[replace(case, train=False) for case in CASES],
    parse_shape=_parse_for_inference,
    ours=Contender("recurra", f"{__name__}.with_frozen", ("recurra",), ("inference",), __name__),
    describe_plan=None,
    draw_case=_draw_for_inference,
)

TVM = Contender(
    "tvm", f"{__name__}.with_tvm", ("tvm", "torch"), ("inference",), threads_fixed_at_start=True
)
TVM_SUITE = replace(
    FROZEN_SUITE,
    name="tvm",
    cases=UNROLLABLE_CASES,
    parse_shape=_parse_for_tvm,
    reference=output_reference,
    ours=replace(
        TVM,
        name="recurra",
        module=f"{__name__}.with_recurra_tvm",
        packages=("recurra", *TVM.packages),
        preload=TVM.module,
    ),
    peers=[TVM],
    draw_case=None,
)
