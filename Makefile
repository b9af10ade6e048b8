PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench lint

demo: .venv/.core
	$(BIN)/rankthree demo -o demo.ply

test: .venv/.dev
	$(BIN)/pytest -q

# CASES="lstsq factorize" picks the cases whose names contain one of those words.
bench: .venv/.dev
	$(BIN)/python -m benchmarks.report $(CASES)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
