from importlib.util import find_spec

import pytest

if find_spec("jax"):
    import jax

    jax.config.update("jax_num_cpu_devices", 4)
    # Small programs spend their time compiling, not running.
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


def pytest_pycollect_makemodule():
    if not find_spec("jax"):
        pytest.skip("jax is not installed")
