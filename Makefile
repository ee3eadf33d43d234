# Everything runs in .venv, which is made from nothing but Python and pip.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SERVERS := tests/reference_servers
TRIAL = $(BIN)/python scripts/trial.py local:$< --chat-template scripts/smollm3-tools.jinja

.PHONY: demo lab test test-slow gateways bench trial lint test-oldest test-wheel

demo: $(VENV)/with-lab
	$(BIN)/python scripts/demo.py

lab: $(VENV)/with-lab
	$(BIN)/jupyter lab notebooks/00_tour.ipynb

test: $(VENV)/with-dev
	$(BIN)/python -m compileall -q agentbook
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow"

test-slow: $(VENV)/with-front-ends $(SERVERS)/node_modules/ready
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m slow

# Two real servers for test-slow, which skips their tests without them. Ollama needs micromamba.
gateways: .venv-ollama/ready .venv-litellm/ready

bench: $(VENV)/with-dev .venv-peers/ready
	for benchmark in tests/benchmarks/*.py; do PYTHONPATH=tests $(BIN)/python $$benchmark || exit; done

# A real model is given a few tasks. It is downloaded once: 6 GB, and 3 GB when converted.
trial: .trial/SmolLM3-3B.gguf
	$(TRIAL) --delegation-only --repeats 2
	$(TRIAL)

.trial/SmolLM3-3B.gguf: | $(VENV)/with-dev
	mkdir -p .trial
	$(BIN)/python scripts/convert_smollm.py HuggingFaceTB/SmolLM3-3B $@.part
	mv $@.part $@

lint: $(VENV)/with-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

# The tests on the lowest version of each dependency that pyproject.toml allows.
test-oldest:
	$(PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/pip install --quiet uv
	.venv-oldest/bin/uv pip install --quiet --python .venv-oldest --resolution lowest-direct \
		--editable '.[lab,dev]'
	.venv-oldest/bin/pytest --numprocesses 2 --dist worksteal -m "not slow"

# The tour, from a wheel in a new environment outside the checkout.
test-wheel: | $(BIN)/pip
	set -e; folder=$$(mktemp -d); trap 'rm -rf "$$folder"' EXIT; \
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir "$$folder" .; \
	$(PYTHON) -m venv "$$folder/venv"; cp tests/installed_tour.py "$$folder"; cd "$$folder"; \
	venv/bin/pip install --quiet "$$(echo *.whl)[lab]"; \
	env -i HOME="$$folder" PATH="$$folder/venv/bin:$$PATH" python installed_tour.py

# The peers are installed for the benchmark alone.
.venv-peers/ready: pyproject.toml tests/benchmarks/contenders/requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --editable . -r tests/benchmarks/contenders/requirements.txt
	touch $@

.venv-ollama/ready:
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(@D)" --channel conda-forge 'ollama=0.24=cpu*'
	touch $@

.venv-litellm/ready:
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet uv
	$(@D)/bin/uv pip install --quiet --python $(@D) 'litellm[proxy]==1.108.22'
	touch $@

# The reference MCP servers need Node.js 18 or later. Without npm, their tests are skipped.
$(SERVERS)/node_modules/ready: $(SERVERS)/package-lock.json
	if command -v npm; then \
		cd $(SERVERS) && npm ci --ignore-scripts --no-audit --no-fund && touch node_modules/ready; \
	fi

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/with-lab: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[lab]'
	touch $@

$(VENV)/with-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[lab,dev]'
	touch $@ $(VENV)/with-lab

$(VENV)/with-front-ends: $(VENV)/with-dev
	$(BIN)/pip install --quiet --editable '.[lab,dev,front-ends]'
	touch $@
