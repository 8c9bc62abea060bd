PYTHON ?= $(shell command -v python3.11 || command -v python3.12 || echo python3)
BIN := .venv/bin
PYTEST := $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: install demo test test-long lint wheelhouse pango

install: pango .venv/installed

demo: install
	$(BIN)/gatekeeper demo

test: install
	$(PYTEST) -m "not long"

test-long: install
	$(PYTEST) -m long

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/unused.py

wheelhouse: .venv/installed
	sh scripts/wheelhouse.sh $(BIN)/python wheelhouse

pango:
	@sh scripts/pango.sh $(PYTHON)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@
