"""The command line with no framework to import."""

import re
import subprocess
import sys
from importlib.metadata import version

from recurra import _core

WITHOUT_FRAMEWORKS = """
import runpy, sys
sys.modules.update(dict.fromkeys(["torch", "jax", "onnx", "onnxruntime", "openvino", "matplotlib"]))
runpy.run_module("recurra", run_name="__main__")
"""


def recurra(*arguments):
    command = [sys.executable, "-c", WITHOUT_FRAMEWORKS, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_info_shows_the_installation():
    process = recurra("info")
    assert process.returncode == 0, process.stderr
    facts = dict(re.split(r"\s{2,}", line.strip()) for line in process.stdout.splitlines())
    assert facts["version"] == version("recurra")
    assert "cpu" in facts["backends"]
    assert facts["instruction set"].split()[0] == _core.cpu_isa()
    assert int(facts["threads"]) >= 1


def test_bench_says_what_to_install():
    process = recurra("bench")
    assert process.returncode == 2
    assert "pip install torch" in process.stderr
