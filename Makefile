PYTHON ?= python3
VENV ?= .venv
FLOORS ?= .venv-floors
# Arguments for pytest, such as the tests to run in place of all.
PYTEST ?=
BIN := $(VENV)/bin
SETUP := setup.cfg pyproject.toml
# Three workers keep two cores busy while the tests of Ray wait for processes.
RUN_TESTS := -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder
QUICK_TESTS := tests/core tests/families tests/tables tests/plugin/test_sparse_input_dense.py \
	tests/cli/test_whole_job.py::test_several_responses

.PHONY: demo check test test-floors lint docs install

demo: $(VENV)/installed-package
	$(BIN)/spinn demo

check: lint
	$(BIN)/python $(RUN_TESTS) --numprocesses 2 $(QUICK_TESTS)

test: install
	$(BIN)/python $(RUN_TESTS) $(PYTEST)

test-floors: $(FLOORS)/installed
	$(FLOORS)/bin/python $(RUN_TESTS) $(PYTEST)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy spinn_keras tuning docs
	$(BIN)/lint-imports --no-logo
	$(BIN)/python docs/build_api.py --check

docs: install
	$(BIN)/python docs/build_api.py

install: $(VENV)/installed

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed-package: $(SETUP) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/installed: $(SETUP) | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[backends,dev,tune]"
	touch $@ $(VENV)/installed-package

# From nothing, since uv would keep an installed version that is above its floor.
$(FLOORS)/installed: $(SETUP) | $(VENV)/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(FLOORS)
	$(BIN)/uv pip install --quiet --python $(FLOORS) --resolution lowest-direct \
		--editable ".[dev,tune]"
	touch $@
