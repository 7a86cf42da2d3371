# SEEDS=3, DATASET=mini-mag and ARGS="name=value ..." pass through to the tables.

# The first of these that is Python 3.11, 3.12 or 3.13.
PYTHON ?= $(shell for python in python3 python3.13 python3.12 python3.11 python; do \
	$$python -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))' 2>/dev/null \
	&& echo $$python && break; done)
# torch's build: auto, cpu, cu126, cu129, cu130 or pypi. See docs/install.md.
TORCH ?= auto
VENV ?= .venv
BIN := $(VENV)/bin
RESULTS :=
OPTIONS = $(RESULTS) $(if $(DATASET),dataset=$(DATASET)) $(if $(SEEDS),seeds=$(SEEDS))

INSTALL = $(BIN)/python -m rgsn.install --torch $(TORCH) --constraint constraints.txt --editable
# One short run compiles the CPU's kernels, so that the first real command need not.
COMPILE_KERNELS = RGSN_ARGS= $(BIN)/rgsn train dataset=mini-mag device=cpu train.epochs=1 \
	tricks.flag=true checkpoint=false wandb.mode=disabled paths.runs=$(VENV)/first-run paths.cache=$(VENV)/first-run >/dev/null

TABLES := table1 table2 table3 table4 table5 table6

# rgsn reads ARGS from the environment, so that neither make nor a shell changes a ' or a $ in it.
unexport ARGS
$(TABLES) figures all report doctor: export RGSN_ARGS := $(value ARGS)

.PHONY: help setup quickstart $(TABLES) figures all beyond relbench links report dashboard sync benchmark \
	doctor gpu-check test lint docs format constraints

help: ## List these targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1\t/p' Makefile | expand -t 21

quickstart: DATASET ?= mini-mag
quickstart: SEEDS ?= 3
quickstart: RESULTS := paths.results=results/quickstart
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

beyond: $(VENV)/.installed ## rgsn-plus on four graphs, and the default beside gradient boosting
	$(BIN)/python -m experiments.beyond $(OPTIONS) $(ARGS)

relbench: $(VENV)/.installed ## RelBench's rel-f1, from paths.data
	$(BIN)/pip install --quiet --constraint constraints.txt "relbench==3.1.*"
	$(BIN)/python -m experiments.relbench $(OPTIONS) $(ARGS)

links: $(VENV)/.installed-dev ## Link prediction beside popularity, EASE and LightGCN
	$(BIN)/python -m experiments.links $(OPTIONS) $(ARGS)

report: $(VENV)/.installed ## Render every table again from its records
	$(BIN)/rgsn report

dashboard: $(VENV)/.installed-dev ## Build the W&B workspace and report
	$(BIN)/python -m experiments.dashboard $(ARGS)

sync: $(VENV)/.installed ## Upload the offline W&B runs
	$(BIN)/python -m experiments.sync $(ARGS)

benchmark: $(VENV)/.installed-dev ## Time everything beside DGL and PyG; SUITES="steps" picks some
	$(BIN)/python -m scripts.benchmark $(SUITES) $(ARGS)

doctor: $(VENV)/.installed ## Which device will be used and why
	$(BIN)/rgsn doctor

gpu-check: $(VENV)/.installed-dev ## Test, train and time on the GPU; ARGS="--device cpu" without one
	$(BIN)/python -m scripts.gpu_check $(ARGS)

test: lint ## Lint, types and tests
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed ## Write docs/api.md from the docstrings
	$(BIN)/python -m scripts.api_docs

format: $(VENV)/.installed-dev ## Format the code
	$(BIN)/ruff check --fix --select I .
	$(BIN)/ruff format .

setup: $(VENV)/.installed-dev ## Install everything into .venv

constraints: $(VENV)/.installed-dev
	{ echo "# The tested versions. \`make constraints\` writes this file from .venv."; \
	  $(BIN)/pip list --format freeze --exclude-editable --exclude pip --exclude setuptools | sed 's/+cpu$$//'; } > constraints.txt

$(BIN)/pip:
	$(or $(PYTHON),$(error Python 3.11 to 3.13 is needed: make PYTHON=/path/to/python)) -m venv $(VENV)

# Asking for a build of torch installs again.
INSTALL_INPUTS := pyproject.toml constraints.txt $(if $(filter-out auto,$(TORCH)),$(VENV)/.torch-$(TORCH))

$(VENV)/.torch-%: | $(BIN)/pip
	@rm -f $(VENV)/.torch-* && touch $@

$(VENV)/.installed: $(INSTALL_INPUTS) | $(BIN)/pip
	$(INSTALL) .
	@$(COMPILE_KERNELS)
	@touch $@

$(VENV)/.installed-dev: $(INSTALL_INPUTS) | $(BIN)/pip
	$(INSTALL) ".[dev]"
	@$(COMPILE_KERNELS)
	@touch $@ $(VENV)/.installed
