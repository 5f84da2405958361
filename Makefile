PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs wheel-check lowest-check device-check

demo: .venv/installed
	$(BIN)/lightning-da demo

test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy lightning_da
	$(BIN)/lint-imports --no-cache

docs: .venv/installed
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

device-check: .venv/installed
	$(BIN)/python -m benchmarks.gpu --device cpu

wheel-check: .venv/installed
	bash .ci/check-wheel $(BIN)/python

lowest-check:
	bash .ci/check-lowest $(PYTHON)

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
