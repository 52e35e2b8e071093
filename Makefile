PYTHON ?= python3
BIN := .venv/bin
PYTEST := env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest -q -n auto --dist worksteal

.PHONY: demo test test-slow lint docs bench

demo: .venv/.product
	$(BIN)/loopx demo

test: .venv/.dev
	$(PYTEST) -m 'not slow' $(ARGS)

test-slow: .venv/.dev
	$(PYTEST) -m slow $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/loopx scan

docs: .venv/.dev
	$(BIN)/python -m tests.reference

bench: .venv/.dev
	$(BIN)/python -m compileall -q loopx
	$(BIN)/python -m tests.bench $(ARGS)

.venv/.product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: .venv/.product
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
