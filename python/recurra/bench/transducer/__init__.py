"""The transducer, through `recurra.torch` or `recurra.jax`, in float32 on the CPU."""

from dataclasses import replace

from recurra.bench.rnn import JAX_SUITE as RNN_JAX_SUITE
from recurra.bench.suite import Contender, Suite
from recurra.bench.transducer.cases import CASES, parse_shape
from recurra.bench.transducer.problem import make_problem
from recurra.bench.transducer.reference import reference

RECURRA = Contender(
    "recurra",
    f"{__name__}.with_recurra",
    ("recurra", "torch"),
    preload=f"{__name__}.torch_trials",
    reports_memory=True,
)
TORCH = Contender("torch", f"{__name__}.with_torch", ("torch", "torchaudio"), reports_memory=True)

SUITE = Suite(
    name="transducer",
    cases=CASES,
    parse_shape=parse_shape,
    make_problem=make_problem,
    reference=reference,
    ours=RECURRA,
    peers=[TORCH],
)

JAX_SUITE = replace(
    SUITE,
    name="jax-transducer",
    cases=[case for case in CASES if case.operation in ("fused", "loss")],
    ours=replace(RNN_JAX_SUITE.ours, module=f"{__name__}.with_recurra_jax"),
    peers=[replace(RECURRA, name="recurra.torch", reports_memory=False)],
)
