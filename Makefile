# Every target installs what it needs into .venv. `make install` does only that.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
SPAN_READER := distilbert/distilbert-base-cased-distilled-squad
GENERATIVE_READER := google-t5/t5-small
DEMO := $(or $(QAEVAL_HOME),.qaeval)/demo

.DEFAULT_GOAL := install
.PHONY: install demo test test-slow lint bench

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "qaeval needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.installed
	$(PIP) --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/qaeval export --checkpoint $(SPAN_READER) --out $(DEMO)/span
	$(BIN)/qaeval export --checkpoint $(GENERATIVE_READER) --out $(DEMO)/generative
	$(BIN)/qaeval run --reader $(DEMO)/span --reader $(DEMO)/generative --length full --data sample --fresh

test: $(VENV)/.dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

test-slow: $(VENV)/.dev
	$(BIN)/python -m pytest -m slow --capture no

# mypy needs the folders under their installed name, so it looks at them through a link.
lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	scratch=$$(mktemp -d) && trap 'rm -r "$$scratch"' EXIT && ln -s "$(CURDIR)" "$$scratch/qaeval" && cd "$$scratch" && \
	$(BIN)/mypy --config-file qaeval/pyproject.toml --cache-dir "$(CURDIR)/.mypy_cache" --explicit-package-bases \
		-p qaeval.engine -p qaeval.export -p qaeval.cli -p qaeval.benchmarks

bench: install
	$(BIN)/python -m benchmarks.versus_transformers $(BENCH_OPTIONS)
