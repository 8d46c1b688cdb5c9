PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test test-bounds test-stalls test-windows test-arm test-qgis plugin wheel test-wheel lint format bench

demo: .venv/.has-weald
	$(BIN)/weald demo --out weald-demo --overwrite

test: .venv/.has-dev
	$(BIN)/pytest -n 2

# Generic code also tests the paths for processors without AVX-512.
test-bounds: .venv/.has-dev
	NUMBA_BOUNDSCHECK=1 NUMBA_CPU_NAME=generic $(BIN)/pytest -n 2 tests/engine tests/forest/test_damaged_files.py

# Lists what the tests of the public interfaces still compile after `weald compile`.
test-stalls: export NUMBA_CACHE_DIR := $(CURDIR)/build/stalls
test-stalls: .venv/.has-dev
	rm -rf build/stalls
	$(BIN)/weald compile
	$(BIN)/python -m pytest -n 2 -p tests.compiling.stalls tests/api tests/cli tests/estimators

# Under Wine and QEMU. They need Debian, root and micromamba, and pass ARGS to pytest.
test-windows test-arm:
	.ci/$@ $(ARGS)

plugin: .venv/.has-weald
	$(BIN)/python plugin/build.py dist

# The plug-in in two releases of QGIS. It too needs Debian, root and micromamba.
test-qgis: .venv/.has-weald
	.ci/$@ .venv $(ARGS)

wheel: .venv/.has-dev
	$(BIN)/python .ci/build-wheel dist

test-wheel: wheel
	$(BIN)/python .ci/check-wheel dist

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.has-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

bench: .venv/.has-bench
	$(BIN)/python -m benchmarks $(ARGS)

.venv/.has-%: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".$(if $(filter weald,$*),,[$*])"
	touch $@
