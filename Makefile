# `make demo` and `make test` do all of their own set-up, in .venv and build. Neither needs a GPU or a
# CUDA toolkit: only Python 3.11 or later and a C++20 compiler.
PYTHON ?= python3
VENV ?= .venv
BUILD ?= build
JOBS ?= $(shell nproc)

BIN := $(abspath $(VENV))/bin
CMAKE_DIR := $(BUILD)/cmake
NEWEST := $(BUILD)/newest
NEWEST_TESTS := $(addprefix tests/language/test_,arithmetic.py control_flow.py dots.py flags.py memory.py releases.py tiles.py) \
  $(addprefix tests/plugin/test_,arguments.py options.py patches.py quick_launch.py stand_in_gpu.py stock.py torch_compile.py) \
  tests/bench/test_scripts.py tests/cli/test_older_ttir.py tests/differential/test_fuzzer.py tests/manual/test_examples.py \
  tests/ptx/test_emitted_forms.py tests/ptx/test_stock_ptx.py tests/study/test_operators.py tests/trials/test_verify.py
SANITIZED := $(BUILD)/sanitized
KERNELS ?= 20
FUZZERS := $(BUILD)/fuzzers
PARSERS ?= ttir ir bytecode cubin julia
FUZZ_SECONDS ?= 900
SEED_TESTS := tests/language tests/cli/test_inspect.py tests/parsers/test_odd_julia.py $(addprefix tests/tileir/test_,cutile.py lowering.py) \
  $(addprefix tests/translate/test_,translation.py validator.py)
export PATH := $(BIN):$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(JOBS)

# Version 14 decides the format, and other versions disagree with it in places.
CLANG_FORMAT ?= $(firstword $(shell command -v clang-format-14) clang-format)
CLANG_TIDY ?= $(firstword $(shell command -v clang-tidy-14) clang-tidy)
CLANG ?= $(firstword $(shell command -v clang++-14) clang++)
CXX_FILES = $(shell find src tests -name '*.cpp' -o -name '*.h' -o -name '*.cu' -o -name '*.c')

.PHONY: demo test test-sanitized test-newest fuzz-parsers lint format install configure-tests clean
.NOTPARALLEL:

demo: install
	$(BIN)/tilewright demo

test: configure-tests
	cmake --build $(CMAKE_DIR)
	ctest --test-dir $(CMAKE_DIR) --output-on-failure --parallel $(JOBS)
	$(BIN)/pytest --numprocesses $(JOBS)

# The C++ tests, and the passes on the fuzzer's kernels, under AddressSanitizer and UndefinedBehaviorSanitizer.
test-sanitized: install $(BUILD)/googletest/.ready
	cmake -S . -B $(SANITIZED) -G Ninja --log-level=WARNING -DTILEWRIGHT_TESTS=ON -DTILEWRIGHT_SANITIZE=ON
	cmake --build $(SANITIZED) --target tests run_passes
	ctest --test-dir $(SANITIZED) --output-on-failure --parallel $(JOBS)
	$(BIN)/python tests/differential/sanitize_passes.py $(SANITIZED)/run_passes --count $(KERNELS) --jobs $(JOBS)

# libFuzzer on each parser in turn, from what the tests give to it. It needs Clang and its runtime libraries.
fuzz-parsers: install
	cmake -S . -B $(FUZZERS) -G Ninja --log-level=WARNING -DTILEWRIGHT_FUZZ=ON -DCMAKE_CXX_COMPILER=$(CLANG)
	cmake --build $(FUZZERS) --target $(addprefix fuzz_,$(PARSERS))
	PYTHONPATH=tests/parsers $(BIN)/pytest --quiet -p record_seeds --seeds $(FUZZERS)/seeds -k 'not sim' $(SEED_TESTS)
	cp tests/ir/*.tir $(FUZZERS)/seeds/ir
	for parser in $(PARSERS); do tests/parsers/fuzz.sh $(FUZZERS) $$parser -max_total_time=$(FUZZ_SECONDS) || exit; done

# A short suite on the newest Triton and torch. It runs a wheel, made of what `install` has already compiled.
test-newest: install $(NEWEST)/.ready
	rm -rf $(BUILD)/wheel
	$(BIN)/pip wheel --quiet --no-build-isolation --no-deps --config-settings build-dir=$(CMAKE_DIR) -w $(BUILD)/wheel .
	$(NEWEST)/bin/pip install --quiet --no-deps --force-reinstall $(BUILD)/wheel/*.whl
	env -u PIP_CONSTRAINT $(NEWEST)/bin/pip install --quiet --no-compile "$$(echo $(BUILD)/wheel/*.whl)[tileir,cutile]"
	$(NEWEST)/bin/pytest --numprocesses $(JOBS) -k 'not sim and not warm_workers' $(NEWEST_TESTS)

lint: configure-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(CLANG_FORMAT) --dry-run --Werror $(CXX_FILES)
	sed -n '/nanobind/d; s/^ *"file": "\(.*\)",*$$/\1/p' $(CMAKE_DIR)/compile_commands.json | sort -u | \
	  xargs -d '\n' -n 1 -P $(JOBS) $(CLANG_TIDY) --quiet --config-file=.clang-tidy -p $(CMAKE_DIR)

format: $(VENV)/.ready
	$(BIN)/ruff format .
	$(CLANG_FORMAT) -i $(CXX_FILES)

# An editable install. Its build folder stays, so the next one compiles only what changed.
install: $(VENV)/.ready
	$(BIN)/pip install --quiet --no-build-isolation --no-deps --config-settings build-dir=$(CMAKE_DIR) --editable .

configure-tests: install $(BUILD)/googletest/.ready
	cmake -S . -B $(CMAKE_DIR) --log-level=WARNING -DTILEWRIGHT_TESTS=ON

# The torch and Triton that have run on a card. With `PIP_CONSTRAINT=`, a new .venv gets the latest.
$(VENV)/.ready: pyproject.toml
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: set PYTHON")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -c 'import tomllib; t = tomllib.load(open("pyproject.toml", "rb")); \
	  print(*t["build-system"]["requires"], *t["project"]["dependencies"], *t["dependency-groups"]["dev"], \
	  *sum(t["project"]["optional-dependencies"].values(), []), sep="\n")' \
	  > $(VENV)/requirements.txt
	PIP_CONSTRAINT="$${PIP_CONSTRAINT-.ci/constraints.txt}" $(BIN)/pip install --requirement $(VENV)/requirements.txt
	touch $@

$(NEWEST)/.ready: .ci/newest.txt
	$(PYTHON) -m venv $(NEWEST)
	env -u PIP_CONSTRAINT $(NEWEST)/bin/pip install --quiet --no-compile --requirement $<
	touch $@

$(BUILD)/googletest/.ready:
	sh cmake/get_googletest.sh $(@D)
	touch $@

# Where get_googletest.sh unpacks it, if the system has none.
configure-tests test-sanitized: export GTest_ROOT ?= $(abspath $(BUILD))/googletest/usr

clean:
	rm -rf $(BUILD) $(VENV)
