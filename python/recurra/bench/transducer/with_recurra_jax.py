"""Recurra's losses, through `recurra.jax` under `jit`."""

import jax
import numpy as np

import recurra.jax as rj
from recurra.bench.rnn.jax_trials import Arrays, start_jax
from recurra.bench.suite import Mode, Trial
from recurra.bench.transducer.cases import TransducerCase
from recurra.bench.transducer.problem import BLANK, TransducerProblem


def settings(case: TransducerCase, mode: Mode) -> list[str]:
    return ["jit"]


def prepare(problem: TransducerProblem, mode: Mode, setting: str, threads: int) -> Trial:
    if problem.case.operation not in ("fused", "loss"):
        raise NotImplementedError("recurra.jax has only the operations fused and loss")
    start_jax(threads)
    labelling = [problem.constants[name] for name in ("targets", "frames", "labels")]
    arguments = jax.device_put((problem.inputs, labelling))
    return Trial(
        lambda: jax.block_until_ready(_train(*arguments)),
        lambda results: jax.tree.map(np.asarray, results),
    )


@jax.jit
def _train(inputs: Arrays, labelling: tuple[jax.Array, jax.Array, jax.Array]) -> Arrays:
    def losses(x: Arrays) -> jax.Array:
        if "logits" in x:
            return rj.rnnt_loss(x["logits"], *labelling, BLANK, reduction="none")
        joint = x["encoded"], x["predicted"], x["weight"], x["bias"]
        return rj.joint_rnnt_loss(*joint, *labelling, blank=BLANK, reduction="none")

    result, backward = jax.vjp(losses, inputs)
    return {"result": result, **backward(jax.numpy.ones_like(result))[0]}
