PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PEERS := .venv-peers
# PostgreSQL and the deployment validators. Run as root, PostgreSQL becomes `nobody`, who must be able to read this.
TOOLS ?= $(VENV)/tools
SEEDS ?= 1

export PATH := $(PATH):$(abspath $(TOOLS))/bin
export AWS_EC2_METADATA_DISABLED := true
export HF_HUB_DISABLE_TELEMETRY := 1
export NAT_TELEMETRY_ENABLED := false
export NO_MKDOCS_2_WARNING := 1

.PHONY: demo install tools compiled test test-slow test-all test-deploy test-llm chaos chaos-short simulate soak fuzz lint docs bench eval reference histories

demo: install
	$(BIN)/perdure demo

install: $(VENV)/.has-base

tools: $(TOOLS)/complete

# The tests start hundreds of processes. Where Python may not write bytecode, each would compile the package anew.
compiled: $(VENV)/.has-dev
	$(BIN)/python -m compileall -q app applications workflows activities runtime

test: compiled
	$(BIN)/pytest --numprocesses 3 --dist worksteal --ignore tests/deploy -m "not slow and not llm"

test-slow: compiled
	$(BIN)/pytest --numprocesses 3 --dist worksteal --ignore tests/deploy -m "slow and not llm"

test-all: test test-slow

test-deploy: compiled tools
	$(BIN)/pytest --numprocesses 2 tests/deploy

test-llm: compiled $(VENV)/.has-llm
	$(BIN)/pytest -m llm tests/llm

chaos: compiled tools
	$(BIN)/python -m tests.chaos $(SEEDS)

chaos-short: compiled tools
	$(BIN)/python -m tests.chaos --short
	$(BIN)/python -m tests.chaos --without journal --without reservation --without approval

simulate: compiled
	$(BIN)/python -m tests.simulation

soak: compiled
	$(BIN)/python -m tests.soak

fuzz: compiled
	$(BIN)/python -m tests.fuzz

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.has-dev
	$(BIN)/mkdocs build --strict

bench: compiled tools $(PEERS)/.has-peers
	$(BIN)/python -m benchmarks $(ONLY)

eval: compiled $(VENV)/.has-eval
	$(BIN)/python -m benchmarks.evaluation $(if $(MODEL),--model $(MODEL))

reference: $(VENV)/.has-dev
	$(BIN)/python -m tests.docs.reference

histories: $(VENV)/.has-dev
	$(BIN)/python -m tests.workflows.record

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# `.has-base` stands for the package, and any other `.has-NAME` for its extra of that name.
$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing into $(VENV) ($*)"
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".$(if $(filter base,$*),,[$*])"
	@touch $@

$(TOOLS)/complete: | $(VENV)/.has-dev
	$(BIN)/python -m perdure.worker.binary $(abspath $(TOOLS)) postgresql pgvector docker-compose kubernetes-helm
	@test -f $@

$(PEERS)/.has-peers: benchmarks/contestants/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --requirement $<
	@touch $@
