PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-intercept test-frameworks test-clients bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -c constraints.txt -e '.[dev]'
	touch $@

demo: install
	$(BIN)/stegwarden demo

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest --numprocesses 2 --dist loadfile

UV := .venv/uv/bin/uv
$(UV):
	$(PYTHON) -m pip install --quiet --target .venv/uv uv

# mitmproxy needs Python 3.12. It comes from micromamba where that is installed. Otherwise uv finds or fetches it.
PYTHON312 ?= $(if $(shell command -v micromamba),.venv/python312/bin/python,3.12)
.venv/python312/bin/python:
	micromamba create --yes --quiet --prefix $(CURDIR)/.venv/python312 --channel conda-forge python=3.12

.venv/intercept/installed: pyproject.toml tests/intercept/requirements.txt | $(UV) $(filter .venv/%,$(PYTHON312))
	$(UV) venv --quiet --allow-existing --python $(PYTHON312) $(@D)
	$(UV) pip install --quiet --python $(@D) -e '.[mitmproxy]' -r tests/intercept/requirements.txt
	touch $@

test-intercept: .venv/intercept/installed
	.venv/intercept/bin/pytest --confcutdir tests/intercept --timeout 120 tests/intercept

# The frameworks pin versions that conflict, so each gets what the head of its example lists, apart.
FRAMEWORKS := $(patsubst examples/with_%.py,.venv/frameworks/%/installed,$(wildcard examples/with_*.py))
.venv/frameworks/%/installed: examples/with_%.py | install $(UV)
	$(UV) venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(UV) pip install --quiet --python $(@D) -r $<
	touch $@

test-frameworks: install $(FRAMEWORKS)
	FRAMEWORK_ENVIRONMENTS=.venv/frameworks $(BIN)/pytest tests/frameworks

# No package's own script is run, so no client runs outside the namespace below.
.venv/clients/installed: tests/clients/package.json
	mkdir -p $(@D)
	cp $< $(@D)
	npm install --prefix $(@D) --ignore-scripts --no-package-lock --no-audit --no-fund
	touch $@

# The clients call their makers' servers if they can, so they get a network with only loopback. Linux only.
test-clients: install .venv/clients/installed
	CLIENT_PACKAGES=.venv/clients unshare --net --map-root-user $(BIN)/pytest tests/clients

# LiteLLM is the peer that the proxy is timed against, and the host of the guardrail.
# It pins its own dependencies, so it lives apart. Without OpenTelemetry it retries an import at every
# request, which doubles its CPU and would flatter us.
.venv/litellm/bin/litellm: | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) .venv/litellm
	$(UV) pip install --quiet --python .venv/litellm 'litellm[proxy]==1.108.22' \
		opentelemetry-sdk==1.45.2 opentelemetry-exporter-otlp==1.45.2

bench: install .venv/litellm/bin/litellm
	$(BIN)/python -m benchmarks.proxy_cpu --litellm .venv/litellm/bin/litellm
	$(BIN)/python -m benchmarks.engine
	$(BIN)/python -m benchmarks.relay_latency
	$(BIN)/python -m benchmarks.interfaces
