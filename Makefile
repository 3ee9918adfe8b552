PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Python compiles the few modules that are used, and keeps them. pip would take minutes over all.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test docs bench lint format

demo: $(VENV)/.core
	$(BIN)/paralearn demo

quick: lint
	$(BIN)/pytest -q -n 2 --dist worksteal -m 'not slow' tests

test: lint
	$(BIN)/pytest -q -n 2 --dist worksteal

docs: $(VENV)/.dev
	$(BIN)/mkdocs build --strict

SCRIPTS := tables pretrained estimators streams trees decisions black_boxes graphs slots starts

# ONLY names some of SCRIPTS, or of the benchmarks in run.py.
bench: $(VENV)/.bench
	@$(if $(ONLY),$(if $(filter-out $(SCRIPTS),$(ONLY)),,true ||)) \
		$(BIN)/python benchmarks/run.py $(filter-out $(SCRIPTS),$(ONLY))
	@for name in $(if $(ONLY),$(filter $(SCRIPTS),$(ONLY)),$(SCRIPTS)); do \
		$(BIN)/python benchmarks/$$name.py || exit; done

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

format: $(VENV)/.dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[dev]'
	touch $@ $(VENV)/.core

# Only ISLP's data is read, so its many dependencies are left out.
$(VENV)/.bench: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(BIN)/python -m pip install --quiet --no-deps ISLP
	touch $@
