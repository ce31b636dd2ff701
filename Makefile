PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: demo test lint lowest bench

demo: $(VENV)/.core
	@$(BIN)/signoff demo transfer

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The demo and the commands, on the lowest version of each direct requirement.
lowest: $(VENV)/.dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(VENV)/lowest
	$(BIN)/uv pip install --quiet --python $(VENV)/lowest --resolution lowest-direct --editable '.[server,postgres]'
	$(VENV)/lowest/bin/python .ci/lowest.py

bench: $(VENV)/.dev
	$(BIN)/python -m bench $(ARGS)

# Standard input is closed to the set-up, so that an answer piped to `make demo` reaches the demo.
$(BIN)/python:
	$(PYTHON) -m venv $(VENV) </dev/null

$(VENV)/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) . </dev/null
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[server,postgres,dev]' </dev/null
	@touch $@ $(VENV)/.core
