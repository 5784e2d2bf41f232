# docs/testing.md describes these targets. Each sets up the environment that it needs.
# Set TORCH to choose a version of torch (TORCH=torch==2.8.0), and PYTHON to choose an interpreter.
PYTHON ?= python3
BUILD ?= build
JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 60
CHURN_SECONDS ?= 600

BASE_PYTHON := $(shell command -v $(PYTHON))
VENV := $(abspath $(BUILD))/venv
export PATH := $(VENV)/bin:$(VENV)/shared/bin:$(PATH)
export CMAKE_GENERATOR := Ninja
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
export TORCH

INTEROP := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/opscope-dev/interop
FUZZER = ASAN_OPTIONS=quarantine_size_mb=16:malloc_context_size=0 $(BUILD)/fuzz/bin/fuzz_
FUZZ_LIMITS = -artifact_prefix=$(BUILD)/fuzz/ -max_total_time=$(FUZZ_SECONDS) -max_len=8192 -timeout=10 \
  -rss_limit_mb=1024 -print_final_stats=1
WERROR := $(if $(CI),ON,OFF)
IN_DEV := --no-print-directory PYTHON=$(BASE_PYTHON) BUILD=$(BUILD)/dev WERROR=ON SKBUILD_CMAKE_BUILD_TYPE=Debug
PY := "$(VENV)/bin/python"
# The tests and benchmarks build in the wheel's folder, so that the libraries are compiled once.
PIP_BUILD := --quiet --no-build-isolation --no-deps \
  --config-settings=build-dir=$(BUILD)/wheel \
  --config-settings='build.targets=opscope_shared;opscope_cli' \
  --config-settings=cmake.define.OPSCOPE_TESTS=ON \
  --config-settings=cmake.define.OPSCOPE_TEST_PYTHON=$(PY) \
  --config-settings=cmake.define.OPSCOPE_WERROR=$(WERROR)
TIDY := xargs -d '\n' -P $(JOBS) -n 1 clang-tidy --quiet --config-file=.clang-tidy -p $(BUILD)/lint
# clang-tidy's check for reserved names is slow on C++ library headers. Clang's own warning finds the same names.
TIDY_CPP_FLAGS := --extra-arg=-Wreserved-identifier --checks='-bugprone-reserved-identifier,clang-diagnostic-reserved-*'
CPP_FILES = $(shell git ls-files -co --exclude-standard '*.c' '*.h' '*.cpp' '*.hpp')

.PHONY: demo dev dev-programs test test-dev test-cpp test-python test-asan test-tsan test-kills test-damage \
  test-load test-churn test-opinfo test-gate test-requests test-whatif corpus corpus-env test-oldest test-installs interop interop-env gpu-check \
  prometheus gpu-wheel fuzz bench lint format install env test-env clean
.NOTPARALLEL:

demo: install
	$(PY) examples/gpt2.py $(BUILD)/demo

# The edit-and-build loop. It has its own environment and build folder, so it does not disturb the release build.
dev:
	@$(MAKE) $(IN_DEV) dev-programs

test-dev: dev
	@$(MAKE) $(IN_DEV) test-python

dev-programs: $(BUILD)/wheel/build.ninja
	env cmake --build $(BUILD)/wheel --target opscope_shared opscope_cli unit_tests

$(BUILD)/wheel/build.ninja:
	@$(MAKE) PYTHON=$(BASE_PYTHON) test-env
	env cmake --preset dev -B $(BUILD)/wheel -DOPSCOPE_TEST_PYTHON=$(PY) --log-level=WARNING

test: test-cpp test-asan test-tsan test-python

test-cpp: test-env install
	env cmake --build $(BUILD)/wheel --target unit_tests libtorch_tests
	env ctest --test-dir $(BUILD)/wheel -j $(JOBS) --output-on-failure --no-tests=error --timeout 300

test-asan test-tsan: test-%: test-env
	env cmake --preset $* -B $(BUILD)/$* -DOPSCOPE_TEST_PYTHON=$(PY) --log-level=WARNING
	env cmake --build $(BUILD)/$* --target unit_tests libtorch_tests
	env ctest --test-dir $(BUILD)/$* -j $(JOBS) --output-on-failure --no-tests=error --timeout 300

# The test of a fresh install takes the wheel that is packed here, which saves it a whole build.
test-python: test-env install
	env cmake --build $(BUILD)/wheel --target test_device
	rm -rf $(BUILD)/dist
	$(PY) -m pip wheel $(PIP_BUILD) --wheel-dir $(BUILD)/dist .
	WHEEL_FOLDER="$(abspath $(BUILD))/dist" $(PY) -m pytest -n $(JOBS) --dist loadfile $(PYTEST_FLAGS)

test-load:
	FULL_LOAD=1 $(MAKE) PYTHON=$(BASE_PYTHON) test-asan test-tsan

test-kills: test-env install
	KILLS=200 $(PY) -m pytest tests/recording/test_death.py -k any_moment

test-damage: test-env install
	DAMAGE_ROUNDS=200 $(PY) -m pytest tests/recording/test_damaged_folder.py -k outlives

test-churn: test-env install
	CHURN_SECONDS=$(CHURN_SECONDS) $(PY) -m pytest -s tests/samples/test_churn.py $(PYTEST_FLAGS)

# TORCH=torch==2.11.0 BUILD=build/2.11 runs it on another torch.
test-opinfo: test-env install
	PYTHONPATH=tests $(PY) -m proofs.opinfo $(OPINFO_FLAGS)

test-gate: test-env install
	PYTHONPATH=tests $(PY) -m proofs.gate $(GATE_FLAGS)

test-requests: test-env install
	PYTHONPATH=tests $(PY) -m proofs.slow_requests

test-whatif: test-env install
	env cmake --build $(BUILD)/wheel --target test_device
	PYTHONPATH=tests $(PY) -m proofs.whatif $(WHATIF_FLAGS)

# JOBS_TO_SCORE="leak hang" runs only those jobs.
corpus: test-env corpus-env install
	PYTHONPATH=tests $(PY) -m corpus.score $(JOBS_TO_SCORE)

test-installs: test-env install
	ALL_INSTALLS=1 $(PY) -m pytest tests/install/test_install.py

test-oldest:
	$(MAKE) PYTHON=$(BASE_PYTHON) BUILD=$(BUILD)/oldest TORCH=torch==2.8.0 test-cpp test-python

# Needs clang++, CMake and Ninja, and no torch. To reproduce a crash, run the fuzzer on the file that it saved.
fuzz:
	env cmake --preset fuzz -B $(BUILD)/fuzz --log-level=WARNING
	env cmake --build $(BUILD)/fuzz --target fuzz_reader fuzz_seeds fuzz_importers
	$(BUILD)/fuzz/bin/fuzz_seeds $(BUILD)/fuzz/corpus
	$(FUZZER)reader $(BUILD)/fuzz/corpus $(FUZZ_LIMITS) -malloc_limit_mb=64 $(FUZZ_FLAGS)
	mkdir -p $(BUILD)/fuzz/foreign-corpus
	$(FUZZER)importers $(BUILD)/fuzz/foreign-corpus tests/data/foreign -dict=tests/fuzz/importers.dict \
	  $(FUZZ_LIMITS) -malloc_limit_mb=256 $(FUZZ_FLAGS)

interop: test-env install interop-env prometheus
	env cmake --build $(BUILD)/wheel --target test_device
	PATH="$$PATH:$(INTEROP)/usr/bin" INTEROP_PYTHON="$(INTEROP)/bin/python" $(PY) -m pytest tests/interop $(PYTEST_FLAGS)

# gpu-check builds nothing and needs no network, so it runs on a bare GPU machine. It installs gpu-wheel's wheel.
# PARTS="kernels jobs" runs only those parts, and ARCHIVE=FILE.zip says where the log and the traces go.
gpu-check:
	$(PYTHON) tests/gpu/check.py $(PARTS:%=--part %) --archive "$(or $(ARCHIVE),$(BUILD)/gpu-check.zip)" $(GPU_FLAGS)

gpu-wheel: env
	$(PY) -m pip wheel --quiet --no-build-isolation --no-deps --wheel-dir dist .

bench: test-env install interop-env corpus-env
	env cmake --build $(BUILD)/wheel --target bench_native under_callgrind
	$(PY) benchmarks/run.py $(BUILD)/wheel --hta-python "$(INTEROP)/bin/python" $(BENCH_FLAGS)

lint: test-env
	env clang-format --dry-run -Werror $(CPP_FILES)
	env ruff check .
	env ruff format --check .
	env mypy
	env cmake --preset lint -B $(BUILD)/lint -DOPSCOPE_TEST_PYTHON=$(PY) --log-level=WARNING
	sed -n 's/^ *"file": "\(.*\)",\?$$/\1/p' $(BUILD)/lint/compile_commands.json >$(BUILD)/lint/sources
	grep '\.c$$' $(BUILD)/lint/sources | $(TIDY)
	grep -v '\.c$$' $(BUILD)/lint/sources | $(TIDY) $(TIDY_CPP_FLAGS)

format: test-env
	env clang-format -i $(CPP_FILES)
	env ruff check --fix-only .
	env ruff format .

install: env
	$(PY) -m pip install $(PIP_BUILD) .

env:
	@echo "Setting up $(BUILD)/venv. Without a torch, the first time downloads several GB."
	@tools/make-env "$(BASE_PYTHON)" "$(VENV)" tools/requirements-demo.txt

test-env: env
	@tools/make-env "$(BASE_PYTHON)" "$(VENV)" tools/requirements-test.txt

corpus-env: env
	@tools/make-env "$(BASE_PYTHON)" "$(VENV)" tools/requirements-corpus.txt

interop-env:
	@[ -x "$(INTEROP)/bin/pip" ] || "$(BASE_PYTHON)" -m venv "$(INTEROP)"
	@"$(INTEROP)/bin/pip" install --quiet -r tools/requirements-interop.txt

# Unpacks Debian's package, which needs no root and starts no service.
prometheus:
	@command -v promtool >/dev/null || [ -x "$(INTEROP)/usr/bin/promtool" ] || \
	  (cd "$(INTEROP)" && apt-get download prometheus && dpkg-deb --extract prometheus_*.deb . && rm prometheus_*.deb)

clean:
	rm -rf $(BUILD)
