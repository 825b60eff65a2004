# Needs only Python and make. Everything else goes into .venv/ and .tools/; see docs/internals/development.md.

PYTHON ?= python3
PYTHON_VERSION ?= >=3.11,<3.14
# LNbits does not run on 3.13.
TOOLS_PYTHON_VERSION := >=3.11,<3.13

UV := .tools/uv/bin/uv --quiet
# Compiled now: where PYTHONDONTWRITEBYTECODE is set, as in many CI images, each process would do it anew.
INSTALL := $(UV) pip install --require-hashes --compile-bytecode
PYTEST := bin/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal
FAST := -m "not real and not slow"
CONDA := .tools/fetch/bin/python requirements/conda.py
NPM := PATH="$(CURDIR)/.tools/node/bin:$$PATH" npm --no-audit --no-fund --no-update-notifier --ignore-scripts
WEBLINT := PATH="$(CURDIR)/.tools/node/bin:$$PATH" .tools/weblint/node_modules/.bin
COMPILE := $(UV) pip compile --universal --python-version=3.11 --generate-hashes --no-header --no-annotate \
	$(if $(UPGRADE),--upgrade)

# A .ready file marks a finished step, so a step runs again only if it broke off or its lock file changed.
PYTHON_TOOLS := $(patsubst %,.tools/%/.ready,docs fetch hadolint kubernetes lnbits nutshell relays)
CONDA_TOOLS := $(patsubst %,.tools/%/.ready,caddy compose llama node python3.13)
# ARGS alone are for speed.
BENCH ?= speed $(if $(ARGS),,paid)
BENCH_TOOLS := $(if $(filter speed,$(BENCH)),.tools/agentstr/.ready)
BENCH_TOOLS += $(if $(filter-out speed backlog recall,$(BENCH)),.tools/lnbits/.ready)
BENCH_TOOLS += $(if $(filter recall,$(BENCH)),.tools/minilm/.ready)
RELAY_AND_CLIENT := .tools/relays/.ready .tools/npm/.ready
# With CI set, a missing program fails these tests instead of skipping them.
PYTEST_APART := CI=true .venv/bin/pytest --capture=no
ENGINE ?= buildah
IMAGE_TESTS := image-on-docker image-on-podman image-on-buildah

.PHONY: $(IMAGE_TESTS)
.PHONY: help demo docs test test-fast test-3.13 test-lightning test-image lint lint-browser bench lock tools all-tools
.DELETE_ON_ERROR:

help: ## List these targets
	@sed -n 's/^\([a-z0-9.-]*\):.*## /make \1: /p' Makefile

demo: .venv/.runtime ## Show an agent's whole life, with no account, network or money
	@.venv/bin/dormouse demo $(ARGS)

docs: .tools/docs/.ready ## Build the manual as a site with search, in site/; a broken link fails it
	rm -rf site
	.tools/docs/bin/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs/site --doctree-dir .tools/docs/doctrees docs site
	@echo "Open $(CURDIR)/site/index.html"

test: lint tools docs ## Lint, build the manual, then run every test
	.venv/$(PYTEST) $(ARGS)

test-fast: .venv/.dev ## Run the tests that start no outside program
	.venv/$(PYTEST) $(FAST) $(ARGS)

test-3.13: .venv-3.13/.ready ## Run the same on Python 3.13
	.venv-3.13/$(PYTEST) $(FAST) $(ARGS)

test-lightning: .tools/sid/.ready .venv/.dev .tools/electrumx/.ready .tools/lnbits/.ready .tools/nutshell/.ready $(RELAY_AND_CLIENT) ## Run an agent on real Lightning nodes; needs root
	$(PYTEST_APART) tests/lightning $(ARGS)

test-image: ## Build the Dockerfile and run an agent in it; needs root, or ENGINE=docker or podman
	$(if $(filter image-on-$(ENGINE),$(IMAGE_TESTS)),,$(error ENGINE must be buildah, docker or podman))
	@$(MAKE) --no-print-directory image-on-$(ENGINE)

image-on-buildah: .tools/buildah/.ready .tools/bookworm/.ready
$(IMAGE_TESTS): .venv/.dev $(RELAY_AND_CLIENT)
$(IMAGE_TESTS): image-on-%:
	DORMOUSE_TEST_ENGINE=$* $(PYTEST_APART) tests/image $(ARGS)

lint: .venv/.dev lint-browser ## Check style, types and imports
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

lint-browser: .tools/weblint/.ready ## Check the style and types of the console's browser code
	$(WEBLINT)/biome check $(if $(FIX),--write) --error-on-warnings
	$(WEBLINT)/tsc

bench: .venv/.dev .tools/relays/.ready $(BENCH_TOOLS) ## Run the benchmarks speed and paid, or BENCH: one of those, steps, fleet, looking, move, stored, customers, soak, builder, backlog or recall
	for name in $(BENCH); do .venv/bin/python -m benchmarks.$$name $(ARGS) && echo || exit; done

tools: .venv/.dev ## Install the outside programs that tests use
	@$(MAKE) --no-print-directory --jobs all-tools

lock: .tools/fetch/.ready ## Rewrite the lock files; with UPGRADE=1, to the newest versions
	$(COMPILE) pyproject.toml -o requirements/runtime.txt
	$(COMPILE) --group dev --constraints requirements/runtime.txt -o requirements/dev.txt
	for list in requirements/*.in; do $(COMPILE) $$list -o $${list%.in}.txt || exit; done
	$(CONDA) lock
	@$(MAKE) --no-print-directory .tools/node/.ready
	for folder in node weblint; do (cd requirements/$$folder && \
		$(NPM) $(if $(UPGRADE),update,install) --package-lock-only --omit-lockfile-registry-resolved) || exit; done

.tools/uv/.ready: requirements/uv.txt
	test -x .tools/uv/bin/pip || $(PYTHON) -m venv .tools/uv
	.tools/uv/bin/pip install --quiet --disable-pip-version-check --require-hashes -r $<
	@touch $@

.venv/pyvenv.cfg: | .tools/uv/.ready
	$(UV) venv --python '$(PYTHON_VERSION)' .venv

.venv/.runtime: requirements/runtime.txt requirements/build.txt pyproject.toml | .venv/pyvenv.cfg .tools/uv/.ready
	$(INSTALL) --python .venv -r $<
	$(UV) pip install --python .venv --no-deps --build-constraints requirements/build.txt --editable .
	@touch $@

.venv/.dev: requirements/dev.txt | .venv/.runtime
	$(INSTALL) --python .venv -r $<
	@touch $@

.venv-3.13/.ready: requirements/runtime.txt requirements/dev.txt pyproject.toml | .tools/python3.13/.ready .tools/uv/.ready
	$(UV) venv --allow-existing --python .tools/python3.13/bin/python $(@D)
	$(INSTALL) --python $(@D) -r requirements/runtime.txt -r requirements/dev.txt
	$(UV) pip install --python $(@D) --no-deps --build-constraints requirements/build.txt --editable .
	@touch $@

all-tools: $(PYTHON_TOOLS) $(CONDA_TOOLS) .tools/npm/.ready .tools/smollm2.gguf .tools/minilm/.ready
	@:

$(PYTHON_TOOLS) .tools/agentstr/.ready .tools/electrumx/.ready: .tools/%/.ready: requirements/%.txt | .tools/uv/.ready
	$(UV) venv --allow-existing --python '$(TOOLS_PYTHON_VERSION)' $(@D)
	$(UV) pip sync --python $(@D) --require-hashes $<
	@touch $@

$(CONDA_TOOLS): .tools/%/.ready: requirements/conda.toml requirements/conda.lock.json | .tools/fetch/.ready
	$(CONDA) install $* $(@D)
	@touch $@

.tools/npm/.ready: requirements/node/package.json requirements/node/package-lock.json
.tools/weblint/.ready: requirements/weblint/package.json requirements/weblint/package-lock.json
.tools/npm/.ready .tools/weblint/.ready: | .tools/node/.ready
	mkdir -p $(@D) && cp $^ $(@D)
	cd $(@D) && $(NPM) ci
	@touch $@

.tools/smollm2.gguf: tests/support/real/make_model.py | .tools/fetch/.ready
	HF_HUB_DISABLE_TELEMETRY=1 .tools/fetch/bin/python $< $@.partial
	mv $@.partial $@

.tools/minilm/.ready: tests/support/real/fetch_search_model.py | .venv/.dev
	.venv/bin/python $< $(@D)
	@touch $@

.tools/buildah/.ready .tools/debootstrap/.ready: .tools/%/.ready:
	@requirements/debian.sh unpack $(@D) $*
	@touch $@

.tools/sid/.ready: | .tools/debootstrap/.ready
	@requirements/debian.sh tree $(@D) sid bitcoin-knots electrum python3-electrum
	@touch $@

.tools/bookworm/.ready: | .tools/debootstrap/.ready
	@requirements/debian.sh tree $(@D) bookworm ca-certificates python3-venv python-is-python3
	@touch $@
