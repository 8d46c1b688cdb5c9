PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test lint format bench

demo: .venv/.has-dev
	$(BIN)/weald demo --out weald-demo --overwrite

test: .venv/.has-dev
	$(BIN)/pytest -n 2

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
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
