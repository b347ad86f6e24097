# `make demo` and `make test` set up what they need in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# The libraries that padcli is compared with are large, so they get a venv of their own.
PEERS ?= build/peers

.PHONY: demo test versions interop bench generated clean

demo: $(VENV)/.base
	$(BIN)/python docs/sample_data.py build/sample
	$(BIN)/padcli pad build/sample/speech -o build/demo -c configs/speech.yaml
	@echo "The result is in build/demo. Start with its manifest.json."

test: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python -m compileall -q padcli
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

# The tests on the oldest Python with the lowest versions that pyproject.toml allows, and on a new one with the newest.
# uv finds each Python on the PATH or fetches it. To name one: make versions NEWEST=/opt/python3.13/bin/python
OLDEST ?= 3.11
NEWEST ?= 3.13
versions: $(VENV)/.dev
	$(call test_with,build/lowest,$(OLDEST),lowest-direct)
	$(call test_with,build/newest,$(NEWEST),highest)

define test_with
	$(BIN)/uv venv --quiet --clear --python $(2) $(1)
	$(BIN)/uv pip install --quiet --python $(1) --resolution $(3) --editable '.[dask,test]'
	$(1)/bin/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal
endef

# Checks against torch, transformers, datasets and Keras themselves.
interop: $(PEERS)/.installed
	$(PEERS)/bin/python -m pytest -q tests/interop --confcutdir tests/interop

# Options go in BENCH, for example: make bench BENCH="--only headline"
bench: $(PEERS)/.installed
	@$(PEERS)/bin/python -m benchmarks $(BENCH)

# The files that are made from the code. The tests fail if they are out of date.
generated: $(VENV)/.base
	$(BIN)/padcli schema > configs/policy.schema.json
	$(BIN)/python docs/picture.py
	$(BIN)/python docs/setting_tables.py

clean:
	rm -rf build $(VENV)

$(BIN)/python $(PEERS)/bin/python: %/bin/python:
	$(PYTHON) -m venv $*

$(VENV)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(PEERS)/.installed: pyproject.toml | $(PEERS)/bin/python
	$(PEERS)/bin/pip install --quiet --editable '.[bench]'
	touch $@
