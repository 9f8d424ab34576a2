import pytest

jax = pytest.importorskip("jax")
jax.config.update("jax_num_cpu_devices", 4)


@pytest.fixture(autouse=True)
def quick_compiles():
    """Small programs spend their time compiling, not running."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield
