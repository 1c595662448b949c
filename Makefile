PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint bench scale resolve schemas

demo: .venv/base
	$(BIN)/stormlens demo demo

test: .venv/dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile
	PYTHONPATH=tests/gpu/no_card $(BIN)/pytest --numprocesses 2 --dist loadfile tests/gpu

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev
	$(BIN)/python -m bench.overshoot
	$(BIN)/python -m bench.fields
	$(BIN)/python -m bench.concepts
	$(BIN)/python -m bench.seca

scale: .venv/dev
	$(BIN)/python -m bench.scale

resolve: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	echo 'torch>=2.13' | $(BIN)/uv pip compile --system-certs --no-annotate --extra gpu pyproject.toml -

schemas: .venv/dev
	$(BIN)/python -m schemas.generate

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	$(INSTALL) --no-deps cucim-cu13  # tests only read it, and its CUDA libraries are a gigabyte
	touch $@ .venv/base
