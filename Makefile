PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python --constraint constraints.txt

unexport PYTHONDONTWRITEBYTECODE  # the tests start hundreds of processes

.PHONY: demo test lint bench scale resolve schemas .venv/newest

demo: .venv/base
	$(BIN)/stormlens demo demo

test: .venv/dev $(if $(NEWEST),.venv/newest)
	$(if $(NEWEST),PYTHONPATH=$(CURDIR)/.venv/newest) $(BIN)/pytest --numprocesses 2 --dist loadfile
	PYTHONPATH=tests/gpu/no_card $(BIN)/pytest --numprocesses 2 --dist loadfile tests/gpu

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev
	$(BIN)/python -m bench
	$(BIN)/python -m bench.overshoot
	$(BIN)/python -m bench.research
	$(BIN)/python -m bench.fields
	$(BIN)/python -m bench.concepts
	$(BIN)/python -m bench.seca

scale: .venv/dev
	$(BIN)/python -m bench.scale

resolve: | $(BIN)/uv
	$(BIN)/uv pip compile --system-certs --no-annotate --extra gpu --extra torch pyproject.toml

schemas: .venv/dev
	$(BIN)/python -m schemas.generate

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv  # it installs PyTorch in a fraction of pip's time

.venv/base: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --compile-bytecode --editable .
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable '.[dev]'
	$(INSTALL) --no-deps cucim-cu13  # tests only read it, and its CUDA libraries are a gigabyte
	touch $@ .venv/base

# dask-cuda holds Dask back in .venv, but a base install gets the newest.
.venv/newest: .venv/dev
	$(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python --target $@ --upgrade --no-deps \
		dask distributed xarray zarr
