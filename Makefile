# SEEDS=3, DATASET=mini-mag and ARGS="name=value ..." pass through to the tables.

# DGL 1.1.3 has wheels up to Python 3.11.
PYTHON ?= python3.11
VENV ?= .venv
BIN := $(VENV)/bin
OPTIONS = $(if $(DATASET),dataset=$(DATASET)) $(if $(SEEDS),seeds=$(SEEDS)) $(ARGS)

.PHONY: help setup quickstart table4 report benchmark test lint format constraints

help: ## List these targets
	@sed -n 's/^\([a-z0-9]*\):.*## /\1\t/p' Makefile | expand -t 13

quickstart: DATASET ?= mini-mag
quickstart: SEEDS ?= 3
quickstart: table4 ## Table 4 and Figure 6 on a small generated graph

table4: $(VENV)/.installed ## Table 4 and Figure 6: 7 rows, 10 seeds, on ogbn-mag
	$(BIN)/rgsn table table4 $(OPTIONS)

report: $(VENV)/.installed ## Render every table again from its records
	$(BIN)/rgsn report $(ARGS)

benchmark: $(VENV)/.installed-dev ## Time a training step beside stock DGL and PyG
	$(BIN)/python -m scripts.benchmark $(if $(DATASET),--dataset $(DATASET)) $(ARGS)

test: lint ## Lint, types and tests
	$(BIN)/pytest $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.installed-dev ## Format the code
	$(BIN)/ruff check --fix --select I .
	$(BIN)/ruff format .

setup: $(VENV)/.installed-dev ## Install everything into .venv

constraints: $(VENV)/.installed-dev
	{ echo "# The tested versions. \`make constraints\` writes this file from .venv."; \
	  $(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//'; } > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c "" || { echo "Python 3.11 is needed: make PYTHON=/path/to/python3.11"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@ $(VENV)/.installed
