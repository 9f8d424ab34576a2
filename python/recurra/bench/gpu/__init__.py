"""`recurra.torch` on a GPU: the layers beside cuDNN or MIOpen, and the fused loss."""

from recurra import machine
from recurra.bench.gpu import transducer
from recurra.bench.gpu.cases import CASES, make_problem, parse_shape, reference
from recurra.bench.suite import Contender, Suite


def _first_gpu() -> str:
    gpus, reasons = machine.gpus()
    if not gpus:
        raise ValueError(f"there is no GPU to time. {reasons[0]}")
    return next(iter(gpus.values()))


SUITE = Suite(
    name="gpu",
    cases=CASES,
    parse_shape=parse_shape,
    make_problem=make_problem,
    reference=reference,
    ours=Contender("recurra", f"{__name__}.with_recurra", ("recurra", "torch")),
    peers=[Contender("torch", f"{__name__}.with_torch", ("torch",))],
    describe_gpu=_first_gpu,
)

TRANSDUCER_SUITE = Suite(
    name="gpu-transducer",
    cases=transducer.CASES,
    parse_shape=transducer.parse_shape,
    make_problem=transducer.make_problem,
    reference=transducer.reference,
    ours=Contender("recurra", f"{__name__}.with_fused_loss", ("recurra", "torch")),
    peers=[],
    describe_gpu=_first_gpu,
)
