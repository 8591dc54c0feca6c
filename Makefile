PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --disable-pip-version-check --quiet -c constraints.txt
# Tests mostly wait. A file's tests stay together, since they share a cluster.
PYTEST := $(BIN)/pytest --numprocesses 3 --dist loadfile
# Real models and drills take every core, so their slow tests run alone.
CPU_HUNGRY := tests/llm tests/drill
# The tests start thousands of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-long lint format bench constraints

demo: $(VENV)/.installed
	@exec $(BIN)/hwe demo

test: $(VENV)/.installed-dev
	$(PYTEST)

test-slow: $(VENV)/.installed-dev node_modules
	$(PYTEST) -m 'slow and not long' $(addprefix --ignore=,$(CPU_HUNGRY))
	$(BIN)/pytest -m 'slow and not long' $(CPU_HUNGRY)

test-long: $(VENV)/.installed-dev
	$(BIN)/pytest -m long

lint: $(VENV)/.installed-dev node_modules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

format: $(VENV)/.installed-dev node_modules
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	npm run --silent format

bench: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks

# Keeps the pins that still fit. `make constraints UPGRADE=--upgrade` takes the newest instead.
constraints: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --quiet \
		--no-annotate --custom-compile-command 'make constraints' -o constraints.txt $(UPGRADE)

node_modules: package.json
	npm install --no-audit --no-fund --no-package-lock
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo 'Python 3.11 or later is needed. Name one: make PYTHON=python3.13'; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/pip
	$(INSTALL) uv

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo 'Installing into $(VENV). The first time takes a minute or two.'
	$(INSTALL) -e .
	@touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo 'Installing into $(VENV), with the development tools. The first time takes a few minutes.'
	$(INSTALL) -e '.[dev]'
	@touch $@ $(VENV)/.installed
