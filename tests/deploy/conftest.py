import os

import numpy as np
import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Official builds report to their vendor by default.
os.environ["KERAS_BACKEND"] = "torch"


@pytest.fixture
def draw():
    """Seeded float32 arrays of a shape."""
    random = np.random.default_rng(0)
    return lambda *shape: random.uniform(-0.6, 0.6, shape).astype(np.float32)


@pytest.fixture
def close():
    """Compares arrays, or nested sequences of them, in shape and value."""

    def compare(actual, expected, tolerance=1e-5):
        if isinstance(expected, (tuple, list)):
            for pair in zip(actual, expected, strict=True):
                compare(*pair, tolerance)
            return
        expected = expected.numpy(force=True) if hasattr(expected, "detach") else expected
        assert np.shape(actual) == np.shape(expected)
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)

    return compare


@pytest.fixture
def onnxruntime_session():
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3

    def session(model):
        source = model.SerializeToString() if hasattr(model, "graph") else str(model)
        return onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])

    return session
