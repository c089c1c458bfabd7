PYTHON ?= python3
BIN := .venv/bin
# Through the environment, so that the shell never reads the seeds as a command.
override SEEDS := $(value SEEDS)
export SEEDS

.PHONY: crawl compiled test test-slow lint benchmark

crawl: .venv/.for-crawling
	@if [ -n "$$SEEDS" ]; then $(BIN)/scrapy crawl larbin -a "seeds=$$SEEDS" -O pages.jsonl -L WARNING $(ARGS); \
	else $(BIN)/python practice.py -O pages.jsonl -L WARNING $(ARGS); fi

# The tests start hundreds of processes, which must not each compile the package.
compiled: .venv/.for-developing
	@$(BIN)/python -m compileall -q larbinpack

test: compiled
	$(BIN)/pytest -n 5 --dist worksteal -m 'not slow' $(ARGS)

test-slow: compiled .venv/poet
	$(BIN)/pytest -n 3 --dist worksteal -m slow $(ARGS)

lint: .venv/.for-developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: compiled
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.for-crawling: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.for-developing: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/.for-crawling

# Apart, or its command would make every start of Scrapy import pytest, in tests and benchmarks alike.
.venv/poet: | $(BIN)/pip
	$(BIN)/pip install --quiet --target $@ scrapy-poet
