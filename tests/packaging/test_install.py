"""pip install as users run it: an isolated build, a new environment, away from the checkout."""

import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# A fixed folder, so that a compiler cache, where one is in use, recognises the sources.
BUILD_DIR = "--config-settings=build-dir=build/wheel"


class Environment:
    def __init__(self, folder):
        self.folder = folder
        self.bin = folder / "venv" / "bin"
        venv.create(self.bin.parent)

    def run(self, *command, **variables):
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        result = subprocess.run(
            command, cwd=self.folder, env=inherited | variables, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def python(self, code):
        return self.run(self.bin / "python", "-c", code).strip()

    def pip(self, *arguments, **variables):
        pip = [sys.executable, "-m", "pip", "--python", self.bin / "python"]
        self.run(*pip, *arguments, **variables)


def install_wheel(environment):
    environment.pip("wheel", "--no-deps", BUILD_DIR, ROOT)
    (wheel,) = environment.folder.glob("recurra-*.whl")
    environment.pip("install", wheel)


def install_from_git(environment):
    if not (ROOT / ".git").exists():
        pytest.skip("the sources are not a git checkout")
    folder = str(environment.folder)
    environment.pip(
        "install", BUILD_DIR, f"git+{ROOT.as_uri()}", TMPDIR=folder, CCACHE_BASEDIR=folder
    )


@pytest.fixture(scope="module", params=[install_wheel, install_from_git])
def installed(request, tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("user"))
    request.param(environment)
    return environment


def test_needs_no_framework(installed):
    found = installed.python(
        "import recurra, importlib.util as u; print(u.find_spec('torch'), u.find_spec('jax'))"
    )
    assert found == "None None"


def test_loads_its_own_copy_of_the_library(installed):
    maps = installed.python("import recurra._core; print(open('/proc/self/maps').read())")
    libraries = [line for line in maps.splitlines() if "librecurra" in line or "/_core." in line]
    assert libraries
    assert all(str(installed.folder) in line for line in libraries)


def test_info_command(installed):
    report = installed.run(installed.bin / "recurra", "info")
    assert installed.python("import importlib.metadata as m; print(m.version('recurra'))") in report


def test_c_example_trains_against_the_package(installed):
    prefix = installed.python("import recurra; print(recurra.__path__[0])")
    installed.run("cmake", "-S", ROOT / "examples/c", "-B", "c", f"-DCMAKE_PREFIX_PATH={prefix}")
    installed.run("cmake", "--build", "c")
    assert "the loss fell" in installed.run("c/train_gru")
