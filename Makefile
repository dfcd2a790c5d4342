PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: run test lint generated openapi constraints

# Pass options as in: make run ARGS="--port 9000"
run: $(VENV)/.installed
	exec $(BIN)/directsem serve $(ARGS)

test: $(VENV)/.installed-dev
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Run it after a change to a request, a result or the list of estimators.
generated: $(VENV)/.installed-dev openapi
	$(BIN)/python tools/write_options.py

openapi: $(VENV)/.installed
	$(BIN)/python -m directsem_service.app > openapi/openapi.json

# Pins every library for all platforms. Existing pins stay unless ARGS=--upgrade.
constraints: $(BIN)/pip
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.15 --quiet \
		--no-header --no-annotate --output-file constraints.txt $(ARGS)

# Without Debian's python3-venv, venv fails after making bin/python. So pip is the sign of a whole environment.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 15) or sys.exit("DirectSEM needs Python 3.15 or later: give make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)

# Installing also builds the manual.
$(VENV)/.installed: pyproject.toml constraints.txt zensical.toml $(wildcard docs/*.md docs/*/*) | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ $(VENV)/.installed
