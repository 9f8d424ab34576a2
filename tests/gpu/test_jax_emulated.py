"""The CUDA handler of the XLA custom call, run by XLA's CPU runtime on the emulated GPU."""

import ctypes
import subprocess
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import recurra.jax as rj
from recurra import _core
from recurra.jax import _lowering


@pytest.fixture(scope="module")
def on_gpu(emulator, tmp_path_factory):
    """Calls a function with the custom call pointed at the GPU's handler."""
    library = tmp_path_factory.mktemp("xla") / "stand_in.so"
    source = Path(__file__).with_name("xla_stand_in.cc")
    command = ["c++", "-shared", "-fPIC", "-isystem", jax.ffi.include_dir(), source, "-o", library]
    subprocess.run(command, check=True)
    stand_in = ctypes.CDLL(str(library))
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    pointer_of = signature(("PyCapsule_GetPointer", ctypes.pythonapi))
    handler = pointer_of(_core.xla_handlers()["CUDA"], None)
    ctypes.c_void_p.in_dll(stand_in, "gpu_handler").value = handler
    jax.ffi.register_ffi_target("recurra_on_gpu", jax.ffi.pycapsule(stand_in.handler))

    def call(function, *arguments):
        launches = emulator.emulator_launches()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(_lowering, "CUSTOM_CALL", "recurra_on_gpu")
            jax.clear_caches()
            results = jax.block_until_ready(jax.jit(function)(*arguments))
        jax.clear_caches()
        assert emulator.emulator_launches() > launches
        return results

    return call


def lstm_step(precision):
    def loss(weights, x):
        state, lengths = jnp.zeros((4, 3, 6)), jnp.array([7, 0, 4])
        y, _, c_n = rj.lstm(x, state, state, weights, lengths, 5, 6, 2, 0.0, True, precision)
        return jnp.square(y).sum() + c_n.sum()

    keys = jax.random.split(jax.random.key(0))
    weights = jax.vmap(lambda key: rj.init_lstm_weight(key, 5, 6, 2, True))(keys)
    x = jax.random.normal(keys[0], (3, 7, 5))
    return jax.vmap(jax.value_and_grad(loss, (0, 1)), (0, None)), weights, x


def largest_difference(first, second):
    pairs = zip(jax.tree.leaves(first), jax.tree.leaves(second), strict=True)
    return max(np.abs(a - b).max() / np.abs(b).max() for a, b in pairs)


@pytest.mark.parametrize(("precision", "least", "most"), [("highest", 0, 1e-5), (None, 1e-5, 1e-2)])
def test_layers_match_the_cpu_and_follow_the_precision(on_gpu, precision, least, most):
    step, *arguments = lstm_step(precision)
    assert least <= largest_difference(on_gpu(step, *arguments), step(*arguments)) <= most


def test_the_call_lowers_for_both_vendors():
    step, *arguments = lstm_step(None)
    for platform in ("cuda", "rocm"):
        lowered = jax.jit(step).trace(*arguments).lower(lowering_platforms=(platform,))
        assert lowered.as_text().count("@recurra(") == 2
