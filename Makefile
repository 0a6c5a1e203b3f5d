PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
export DAGSTER_DISABLE_TELEMETRY := 1

.PHONY: install demo test test-slow lint bench constraints

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable .
	$(BIN)/python -m compileall -q behaviour_assets
	touch $@

$(INSTALLED)-dev: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/behaviour demo

test: $(INSTALLED)-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m "not slow" -q

# Real servers, a browser, fresh installs and killed runs. Each test skips, with its reason, where a program is missing.
test-slow: $(INSTALLED)-dev
	$(BIN)/pytest -m slow -q -rs

lint: $(INSTALLED)-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)-dev .venv-duckdb/.installed
	$(BIN)/python benchmarks/run.py --duckdb-python .venv-duckdb/bin/python $(ARGS)

.venv-duckdb/.installed:
	$(PYTHON) -m venv .venv-duckdb
	.venv-duckdb/bin/python -m pip install --quiet --disable-pip-version-check duckdb==1.5.6
	touch $@

# Pins what is installed in .venv, after an upgrade has passed the tests.
constraints:
	$(BIN)/python -m pip freeze --exclude-editable > constraints.txt
