PYTHON ?= python3
BIN := .venv/bin

# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-fresh-seeds lint generate bench setup

demo: setup
	$(BIN)/towline demo

test: setup
	$(BIN)/pytest -n auto

test-slow: setup
	$(BIN)/pytest -n auto --dist loadgroup -m slow

test-fresh-seeds: setup
	$(BIN)/pytest -n auto -m "hypothesis and not slow" --hypothesis-profile=fresh

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m codegen --check

bench: setup
	$(BIN)/python -m benchmarks $(ONLY)

generate: setup
	$(BIN)/python -m codegen

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@
