PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable
# Many tests wait for other processes, so there are more workers than cores.
PYTEST := $(BIN)/pytest --numprocesses $$(( $$(getconf _NPROCESSORS_ONLN) + 2 )) --dist worksteal
RUNTIME_TESTS := tests/runtime tests/gate tests/agents tests/fleet

# uv compiles nothing, so with this set every process would compile LangChain anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test test-temporal lint bench soak live coding-agents constraints

## The console, with the bundled agents.
demo: .venv/.base
	$(BIN)/sayso serve --open

## Every test. They start their own PostgreSQL, Temporal, MCP servers and browser.
test: .venv/.dev .venv/.apart
	scripts/install-test-programs
	$(PYTEST) $(ARGS)

## The runtime's tests again, on the Temporal engine. `test` runs only a selection of them there.
test-temporal: .venv/.dev
	scripts/install-test-programs
	$(PYTEST) --on-temporal $(or $(ARGS),$(RUNTIME_TESTS))

## The manual as a site, in site/. A broken link fails it.
docs: .venv/.dev
	$(BIN)/zensical build --clean --strict

lint: docs node_modules/.package-lock.json
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm run --silent lint

## Speed, disk and memory, beside other frameworks. ARGS names the parts to run.
bench: .venv/.bench
	$(BIN)/python -m bench $(ARGS)

## Thousands of approvals on each engine, under kills, freezes, restarts, network faults and a failover.
soak: .venv/.dev
	scripts/install-test-programs
	$(BIN)/python -m soak $(ARGS)

## Every template on SmolLM3-3B, with a reviewer who edits and rejects. Needs llama.cpp on PATH.
live: .venv/.dev
	test -f .venv/smollm3.gguf || $(BIN)/uv run --no-project live/convert.py .venv/smollm3.gguf
	$(BIN)/python -m live --gguf .venv/smollm3.gguf $(ARGS)

## The hook under the real Claude Code, Codex and Gemini CLI, on a scripted model. `test` runs only the first.
coding-agents: .venv/.dev
	scripts/install-test-programs
	SAYSO_CLIENTS="claude-code codex gemini" $(BIN)/pytest tests/hooks/test_real_clients.py $(ARGS)

## Pin the versions that are installed now.
constraints: .venv/.bench
	$(BIN)/uv pip freeze --python $(BIN)/python --exclude-editable --exclude pip --exclude setuptools > constraints.txt

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "sayso needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv

node_modules/.package-lock.json: package.json package-lock.json
	command -v npm >/dev/null || scripts/install-test-programs
	npm ci --no-audit --no-fund --ignore-scripts

.venv/.base: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) '.[dev]'
	@touch $@

.venv/.apart: pyproject.toml constraints.txt tests/adapters/frameworks/apart/constraints.txt | $(BIN)/uv
	scripts/install-frameworks-apart
	@touch $@

.venv/.bench: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) '.[dev,bench]'
	@touch $@
