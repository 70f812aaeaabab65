PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-slow test-long lint format protos console constraints reference
.PHONY: test-compat test-wheel test-install test-cluster test-real-model
.PHONY: chaos bench bench-load bench-scale bench-context bench-workspace bench-memory bench-chat
.PHONY: bench-index bench-fairness bench-neighbours bench-knowledge bench-console

demo: $(INSTALLED)  ## Start the stack and show a turn that survives its worker's death.
	@$(BIN)/python scripts/demo.py

test: $(INSTALLED)  ## Run the tests against real PostgreSQL, Temporal and S3.
	$(BIN)/pytest -q -n 3 --dist loadfile --no-loadscope-reorder

test-slow: $(INSTALLED)  ## Run the slowest tests, which `make test` leaves out.
	$(BIN)/pytest -q -n 3 --dist loadfile --no-loadscope-reorder -m 'slow and not long'

lint: $(INSTALLED)  ## Check style, types, imports, protos and the chart.
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python scripts/protos.py --check
	$(BIN)/python -m scripts.reference --check
	$(BIN)/python scripts/helm_chart.py --check
	$(BIN)/python -m scripts.console --check

format: $(INSTALLED)
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format --quiet

protos: $(INSTALLED)  ## Format the protos and rewrite the generated stubs.
	$(BIN)/python scripts/protos.py

console: $(INSTALLED)  ## Format and type-check the web console, and rebuild the assets that the gateway serves.
	$(BIN)/python -m scripts.console

reference: $(INSTALLED)  ## Rewrite the manual's generated pages and the chart's schema.
	$(BIN)/python -m scripts.reference
	$(BIN)/python scripts/helm_chart.py

constraints: $(INSTALLED)  ## Pin what pyproject.toml asks for, keeping existing pins.
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras \
		--no-header --no-annotate pyproject.toml -o constraints.txt

test-long: $(INSTALLED)  ## Run what CI has no time for: tests at full size, and scenarios that take minutes.
	$(BIN)/pytest -q -m long

test-compat: $(INSTALLED)  ## Upgrade from each release in tests/compat/releases.txt, and check that its interfaces still work.
	$(BIN)/pytest -q -m compat tests/compat

test-wheel: $(INSTALLED)  ## Install the wheel with the newest allowed dependencies, and run a turn.
	$(BIN)/pytest -q -m packaging -k wheel tests/packaging/test_install.py

test-install: $(INSTALLED)  ## Also a git URL and the lowest allowed versions; generate clients from each.
	$(BIN)/pytest -q -m packaging tests/packaging

test-cluster: $(INSTALLED)  ## Install the chart in the current kube context; docs/guides/installing.md names the variables.
	$(BIN)/pytest -v -rP -m cluster tests/cluster

test-real-model: $(INSTALLED)  ## Talk to llama-server: make test-real-model GGUF=small.gguf TOOLS_GGUF=tools.gguf
	$(if $(GGUF)$(TOOLS_GGUF),,$(error name a model file in GGUF, TOOLS_GGUF or both; see docs/guides/real-model-tests.md))
	TEST_GGUF="$(GGUF)" TEST_TOOLS_GGUF="$(TOOLS_GGUF)" $(BIN)/pytest -q -rsP -m real_model tests/real_model

chaos: $(INSTALLED)  ## 1,000 turns under kills, outages, full disks and rollbacks: make chaos ARGS="--seed 2"
	$(BIN)/python -m tests.chaos.run $(ARGS)

bench: $(INSTALLED)  ## A turn beside Pydantic AI and LangGraph. ARGS=--help lists the options.
	$(BIN)/python -m tests.benchmarks.turns $(ARGS)

bench-load: $(INSTALLED)  ## Many turns at once, many waiting, a soak and the footprint.
	$(BIN)/python -m tests.benchmarks.load $(ARGS)

bench-scale: $(INSTALLED)  ## Listing, submitting and watching with 1,000 sessions and with 100,000; ARGS=users for 500 and 50,000 users alone.
	$(BIN)/python -m tests.benchmarks.scale $(ARGS)

bench-context: $(INSTALLED)  ## A step's cost against the journal's length, and the cached share; PART=steps or prefix for one.
	$(BIN)/python -m tests.benchmarks.context $(PART)

bench-workspace: $(INSTALLED)  ## What the sandbox adds to a command, and a turn's commit beside plain git.
	$(BIN)/python -m tests.benchmarks.sandbox
	$(BIN)/python -m tests.benchmarks.commits

bench-index: $(INSTALLED)  ## Indexing Python's standard library, and refreshing after one edit.
	$(BIN)/python -m tests.benchmarks.code_index

bench-fairness: $(INSTALLED)  ## One tenant's turn behind another tenant's 500.
	$(BIN)/python -m tests.benchmarks.fairness

bench-neighbours: $(INSTALLED)  ## What one tenant's largest inputs cost another; ARGS="imports" runs only those cases.
	$(BIN)/python -m tests.benchmarks.neighbours $(ARGS)

bench-knowledge: $(INSTALLED)  ## Answers from the manual in three formats, and 100,000 passages. ARGS=--help lists the options.
	$(BIN)/python -m tests.benchmarks.knowledge $(ARGS)

bench-chat: $(INSTALLED)  ## How long the terminal app takes to open a short session and a long one.
	$(BIN)/python -m tests.benchmarks.chat

bench-console: $(INSTALLED)  ## How long the web console takes to open a short session and a long one, and what it downloads.
	$(BIN)/python -m tests.benchmarks.console $(ROUNDS)

LOCOMO ?= ../shared/data/locomo-dev.json
REALTALK ?= $(wildcard $(dir $(LOCOMO))realtalk-dev.json)
bench-memory: $(INSTALLED)  ## Recall, latency and ingest rate of memory: make bench-memory LOCOMO=file.json REALTALK=file.json
	$(BIN)/python -m tests.benchmarks.memory $(LOCOMO) $(REALTALK) $(ARGS)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Retinue needs Python 3.11 or newer: make PYTHON=python3.11")'
	@echo "Installing Retinue into .venv"
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --constraint constraints.txt uv
	@$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt --editable '.[dev]'
	@touch $@
