PYTHON ?= python3
BIN := .venv/bin
# Without compiled bytecode, importing scikit-learn takes seconds in every process.
export UV_COMPILE_BYTECODE := 1

.PHONY: install demo test lint

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/python -m pip install --quiet uv; }
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[all]' --group dev
	touch $@

demo: install
	$(BIN)/matchwatch demo

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
