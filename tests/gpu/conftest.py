import ctypes
import os

import pytest


@pytest.fixture(scope="session")
def emulator():
    """The emulated CUDA backend, running each launch at once on host memory."""
    path = os.environ.get("RECURRA_EMULATED_MODULE")
    if not path:
        pytest.skip("needs the emulator: make test-gpu-emulated")
    module = ctypes.CDLL(os.path.abspath(path))
    module.emulator_run_at_once()
    return module
