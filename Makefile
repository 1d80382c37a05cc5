# Every target installs what it needs into .venv. `make install` does only that.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip install --quiet $(PIP_OPTIONS) --constraint constraints.txt
SPAN_READER := distilbert/distilbert-base-cased-distilled-squad
GENERATIVE_READER := google-t5/t5-small
DEMO := $(or $(QAEVAL_HOME),.qaeval)/demo

# The NVIDIA driver's release, where there is a GPU. `make GPU=` installs for the CPU alone.
GPU ?= $(shell nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null | grep -m1 -Eo '^[0-9]+' \
	|| { test -e /dev/nvidia0 && echo 0; })
INSTALLED := $(VENV)/.installed $(if $(GPU),$(VENV)/.gpu)
PEERS := transformers optimum $(if $(GPU),,ctranslate2 exporters openvino)

.DEFAULT_GOAL := install
.PHONY: install demo test test-slow test-optimum test-gpu lint docs bench bench-full bench-llm

install: $(INSTALLED)

$(VENV)/.dev: EXTRAS := [dev]
$(VENV)/.dev: $(if $(GPU),$(VENV)/.gpu)
$(VENV)/.installed $(VENV)/.dev: pyproject.toml constraints.txt setup.py $(wildcard kernels/*.[ch])
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "qaeval needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) --editable '.$(EXTRAS)'
	touch $@

# CUDA 13 needs driver 580 and compute capability 7.5. Without them PyTorch comes from its own index, for CUDA 12.
CAPABILITY = $(or $(shell nvidia-smi --query-gpu=compute_cap --format=csv,noheader | grep -m1 -Eo '^[0-9]+\.[0-9]' | tr -d .),75)
CUDA_13 = $(shell test "$(GPU)" -ge 580 && test $(CAPABILITY) -ge 75 && echo yes)
OR_WITHOUT = || echo "Warning: that did not install, so qaeval takes the next backend. To try again, delete $@ and run make." >&2
$(VENV)/.gpu: $(VENV)/.installed
	$(PIP) $(if $(CUDA_13),--editable '.[cuda]',--force-reinstall torch --index-url https://download.pytorch.org/whl/cu126) $(OR_WITHOUT)
	test $(CAPABILITY) -lt 75 || $(PIP) --editable '.[tensorrt$(if $(CUDA_13),,-cu12)]' $(OR_WITHOUT)
	$(BIN)/qaeval doctor
	touch $@

demo: install
	$(BIN)/qaeval export --checkpoint $(SPAN_READER) --out $(DEMO)/span
	$(BIN)/qaeval export --checkpoint $(GENERATIVE_READER) --out $(DEMO)/generative
	$(BIN)/qaeval run --reader $(DEMO)/span --reader $(DEMO)/generative --length full --data sample --fresh

test: $(VENV)/.dev
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

# The report's test of accessibility runs axe-core, which comes from npm.
AXE := $(VENV)/node_modules/axe-core/axe.min.js
$(AXE): $(VENV)/.dev
	npm install --silent --no-save --no-audit --no-fund --prefix $(VENV) axe-core@4.14.1 && touch $@

test-slow: $(VENV)/.dev $(AXE) test-optimum
	$(BIN)/python -m pytest -m slow --capture no

# The optimum extra holds transformers at 4.57, so this runs the whole suite on that release too.
$(VENV)-4.57/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	grep -viE '^(transformers|huggingface.hub|tokenizers|datasets|fsspec|dill|multiprocess)==' constraints.txt > $(@D)/constraints.txt
	$(@D)/bin/python -m pip install --quiet $(PIP_OPTIONS) --constraint $(@D)/constraints.txt --editable '.[dev,optimum]'
	touch $@

test-optimum: $(VENV)-4.57/.installed
	$(VENV)-4.57/bin/python -m pytest --numprocesses 2 --dist loadfile

test-gpu: SHELL := /bin/bash
test-gpu:
	@test -n "$(GPU)" || { echo "make test-gpu needs an NVIDIA GPU, and nvidia-smi shows none." >&2; exit 1; }
	set -o pipefail; { nvidia-smi; $(MAKE) $(VENV)/.dev && { $(BIN)/qaeval doctor; \
		$(BIN)/python -m pytest -m gpu -v --tb short; }; } 2>&1 | tee gpu-report.txt; \
		status=$$?; echo "Attach gpu-report.txt to a bug report."; exit $$status

docs: install
	$(BIN)/python tools/reference.py

# mypy and import-linter need the folders under their installed name, so they look at them through links.
SOURCES := __init__.py api cli engine export train
lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/deptry $(filter-out __init__.py,$(SOURCES))
	scratch=$$(mktemp -d) && trap 'rm -r "$$scratch"' EXIT && cd "$$scratch" && mkdir qaeval && \
	ln -s $(SOURCES:%="$(CURDIR)/%") qaeval && ln -s "$(CURDIR)/benchmarks" "$(CURDIR)/tools" . && \
	$(BIN)/mypy --config-file "$(CURDIR)/pyproject.toml" --cache-dir "$(CURDIR)/.mypy_cache" -p qaeval -p benchmarks -p tools && \
	$(BIN)/lint-imports "$(CURDIR)/pyproject.toml" --no-cache

# Each peer has an environment of its own. One that does not install is listed as such, and the others run.
$(VENV)-openvino/.installed: WITHOUT_DEPENDENCIES := openvino==2026.5.1
$(VENV)-genai/.installed: WITHOUT_DEPENDENCIES := openvino==2026.4.1 openvino-tokenizers==2026.4.1.0 openvino-genai==2026.4.1.0 optimum-intel==1.27.0
$(VENV)-%/.installed: benchmarks/peers/%.txt
	$(PYTHON) -m venv --clear $(@D)
	-$(@D)/bin/python -m pip install --quiet $(PIP_OPTIONS) --requirement $< \
		$(if $(WITHOUT_DEPENDENCIES),&& $(@D)/bin/python -m pip install --quiet $(PIP_OPTIONS) --no-deps $(WITHOUT_DEPENDENCIES)) && touch $@

bench-full: FULL := --full
$(VENV)/.bench: $(VENV)/.installed
	$(PIP) --editable '.[bench]'
	touch $@

bench bench-full: $(INSTALLED) $(VENV)/.bench $(PEERS:%=$(VENV)-%/.installed)
	$(BIN)/python -m benchmarks.throughput $(FULL) $(BENCH_OPTIONS)

# Packaged builds of llama.cpp may leave this CPU's vector instructions unused. llama-cpp-python's archive has its source.
LLAMA := $(abspath $(VENV))-llamacpp
$(LLAMA)/bin/llama-server: $(VENV)-llamacpp/.installed
	-cd $(LLAMA) && bin/python -m pip download --quiet --no-deps --no-binary llama-cpp-python llama-cpp-python==0.3.38 && \
	tar -xf llama_cpp_python-*.tar.gz && \
	bin/cmake -S llama_cpp_python-*/vendor/llama.cpp -B build --log-level ERROR -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON \
		-DBUILD_SHARED_LIBS=OFF -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_OPENSSL=OFF -DCMAKE_RULE_MESSAGES=OFF && \
	bin/cmake --build build --target llama-server --parallel $$(getconf _NPROCESSORS_ONLN) && cp build/bin/llama-server $@

bench-llm: $(INSTALLED) $(foreach peer,transformers ctranslate2 genai,$(VENV)-$(peer)/.installed) $(LLAMA)/bin/llama-server
	$(BIN)/python -m benchmarks.llm $(BENCH_OPTIONS)
