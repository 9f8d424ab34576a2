# Each target sets up what it needs in .venv, and rebuilds what has changed.
# docs/contributing.md lists the targets.

PYTHON ?= python3
BIN := .venv/bin
DONE := .venv/done
PIP := $(BIN)/python -m pip install --quiet --no-compile
INSTALL_RECURRA := $(PIP) --no-build-isolation -Cbuild-dir=build/python --editable
CTEST := OMP_WAIT_POLICY=passive $(BIN)/ctest --output-on-failure --no-tests=error -j$(shell nproc)
# Folders are listed too, so that removing a file rebuilds.
NATIVE_SOURCES := CMakeLists.txt $(shell find cmake include src $(wildcard bindings))
C_FILES := $(shell find include src $(wildcard bindings) tests examples -regex '.*\.\(c\|cc\|cu\|h\)')
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo bench setup test test-python test-cpp test-sanitized test-emulated test-packaging \
        build-cuda build-hip test-gpu-emulated gpu-report lint format clean
.NOTPARALLEL:
.PRECIOUS: $(DONE)/group-% $(DONE)/extra-%

demo: $(DONE)/extra-torch $(DONE)/group-demo $(DONE)/recurra
	$(BIN)/python -m examples.pronunciation $(ARGS)

bench: $(DONE)/extra-torch $(DONE)/extra-jax $(DONE)/extra-bench $(DONE)/recurra
	$(BIN)/python -m recurra bench $(ARGS)

setup: $(DONE)/extra-torch $(DONE)/extra-jax $(DONE)/extra-bench $(DONE)/group-test \
       $(DONE)/group-pretrained $(DONE)/recurra

test: test-cpp test-python

test-python: setup
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest $(ARGS)

test-cpp: cmake-test
	$(CTEST) --test-dir build/test -E '^Emulated'

test-sanitized: cmake-sanitized
	RECURRA_SWEEP=100 $(CTEST) --test-dir build/sanitized -E '^(Emulated|Reference)|ManyRows'

# Needs Debian's qemu-user and g++-aarch64-linux-gnu.
test-emulated: cmake-test cmake-aarch64
	$(CTEST) --test-dir build/test -R '^Emulated'
	$(CTEST) --test-dir build/aarch64

test-packaging: $(DONE)/group-build $(DONE)/group-test
	$(BIN)/python -m pytest tests/packaging

# These three need no GPU.
build-cuda: $(DONE)/group-build
	$(BIN)/cmake -B build/cuda -G Ninja --log-level=WARNING -DRECURRA_GPU=cuda \
	  '-DCMAKE_CUDA_ARCHITECTURES=80-real;90-real'
	$(BIN)/cmake --build build/cuda --target recurra_gpu

build-hip: $(DONE)/group-build
	bash .ci/build-hip 'gfx90a;gfx942;gfx1100'

test-gpu-emulated: setup cmake-test
	$(BIN)/cmake --build build/test --target recurra_gpu_emulated_tests
	$(CTEST) --test-dir build/test -C emulated-gpu -R '^EmulatedGpu'
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	  ASAN_OPTIONS=detect_leaks=0 RECURRA_EMULATED_MODULE=build/test/tests/cpp/gpu/librecurra_cuda.so \
	  $(BIN)/python -m pytest -q tests/gpu/*_emulated.py

# Installs nothing from the network, so it does not set .venv up.
gpu-report:
	bash .ci/gpu-report $(or $(wildcard $(BIN)/python),$(PYTHON))

# mypy reads the types of the optional packages, so it needs them installed.
lint: setup $(DONE)/group-lint build/googletest
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python .ci/check_includes.py
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/cmake --preset lint --log-level=WARNING -Dnanobind_DIR="$$($(BIN)/python -m nanobind --cmake_dir)"
	$(BIN)/python .ci/run_clang_tidy.py build/lint

format: $(DONE)/group-lint
	$(BIN)/clang-format -i $(C_FILES)
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format

clean:
	rm -rf build $(DONE)/recurra

# Builds one preset of CMakePresets.json in build/.
cmake-%: $(DONE)/group-build build/googletest
	$(BIN)/cmake --preset $* --log-level=WARNING
	$(BIN)/cmake --build build/$*

# Fetching Debian's package needs no root. If that fails too, CTest reports the tests as skipped.
build/googletest:
	mkdir -p $@
	-test -d /usr/src/googletest || (cd $@ && apt-get download googletest && dpkg -x *.deb .)

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(DONE)/pip: | $(BIN)/python
	$(PIP) 'pip>=25.1'
	@mkdir -p $(DONE) && touch $@

$(DONE)/group-pretrained: GROUP_OPTIONS := --no-deps
$(DONE)/group-%: pyproject.toml $(DONE)/pip
	$(PIP) $(GROUP_OPTIONS) --group $*
	@touch $@

$(DONE)/recurra: $(NATIVE_SOURCES) $(DONE)/group-build
	@echo 'Compiling Recurra'
	$(INSTALL_RECURRA) .
	@touch $@

$(DONE)/extra-%: pyproject.toml | $(DONE)/recurra
	$(filter-out --quiet,$(INSTALL_RECURRA)) '.[$*]'
	@touch $@
