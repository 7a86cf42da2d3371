# SEEDS=3, DATASET=mini-mag and ARGS="name=value ..." pass through to the tables.

# DGL 1.1.3 has wheels up to Python 3.11.
PYTHON ?= python3.11
VENV ?= .venv
BIN := $(VENV)/bin
OPTIONS = $(if $(DATASET),dataset=$(DATASET)) $(if $(SEEDS),seeds=$(SEEDS)) $(ARGS)

# One short run compiles the CPU's kernels, so that the first real command need not.
COMPILE_KERNELS = $(BIN)/rgsn train device=cpu train.epochs=1 tricks.flag=true checkpoint=false \
	wandb.mode=disabled paths.runs=$(VENV)/first-run paths.cache=$(VENV)/first-run >/dev/null

TABLES := table1 table2 table3 table4 table5 table6

.PHONY: help setup quickstart $(TABLES) figures all beyond report dashboard sync benchmark \
	test lint format constraints

help: ## List these targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 21

quickstart: DATASET ?= mini-mag
quickstart: SEEDS ?= 3
quickstart: table4 ## Table 4 and Figure 6 on a small generated graph

table1: ## Nodes of ogbn-mag
table2: ## Edges of ogbn-mag
table3: ## Ten models on ogbn-mag
table4: ## The ablation of R-GSN on ogbn-mag, and Figure 6
table5: ## Six models on ogbn-arxiv, and Figure 7
table6: ## Eight models on IMDB and DBLP, scored by an SVM
$(TABLES): $(VENV)/.installed
	$(BIN)/rgsn table $@ $(OPTIONS)

figures: $(VENV)/.installed ## Figures 5 to 8
	$(BIN)/rgsn figures $(OPTIONS)

all: $(VENV)/.installed ## Every table and figure; goes on where it stopped
	$(BIN)/rgsn all $(OPTIONS)

beyond: $(VENV)/.installed ## rgsn-plus on four graphs, and what each of its ideas gains
	$(BIN)/python -m experiments.beyond $(OPTIONS)

report: $(VENV)/.installed ## Render every table again from its records
	$(BIN)/rgsn report $(ARGS)

dashboard: $(VENV)/.installed-dev ## Build the W&B workspace and report
	$(BIN)/python -m experiments.dashboard $(ARGS)

sync: $(VENV)/.installed ## Upload the offline W&B runs
	$(BIN)/python -m experiments.sync $(ARGS)

benchmark: $(VENV)/.installed-dev ## Time everything beside DGL and PyG; SUITES="steps" picks some
	$(BIN)/python -m scripts.benchmark $(SUITES) $(ARGS)

test: lint ## Lint, types and tests
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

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
	$(COMPILE_KERNELS)
	touch $@

$(VENV)/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev]"
	$(COMPILE_KERNELS)
	touch $@ $(VENV)/.installed
