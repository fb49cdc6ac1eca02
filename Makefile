PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

# Three layers of Llama-3-8B: a prefill projection, a decode step and its attention. Each proof is checked.
demo: .venv/.runtime
	@mkdir -p build
	$(BIN)/tileproof matmul 4096 14336 4096 --trans-b --certificate build/prefill.json
	$(BIN)/tileproof verify build/prefill.json
	$(BIN)/tileproof matmul 16 4096 14336 --trans-b --certificate build/decode.json
	$(BIN)/tileproof verify build/decode.json
	$(BIN)/tileproof attention --head-dim 128 --heads 32 --kv-heads 8 --seq-q 4096 --seq-kv 4096 --causal \
		--certificate build/attention.json
	$(BIN)/tileproof verify build/attention.json

test: .venv/.development
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4

lint: .venv/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.development: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[test,lint]'
	@touch $@ .venv/.runtime
