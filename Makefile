# Every target does its own set-up. Pass options in ARGS, as in: make test ARGS="-k sqlite"

PYTHON ?= python3
VENV ?= .venv
GROUP ?= dev
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed
EXTRAS := import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["optional-dependencies"], sep=",")
INTEGRATION := tests/examples tests/ponos tests/dashboard/test_browser.py tests/embedded/test_hosts.py \
	tests/project/test_wheel.py tests/stores/test_servers.py \
	tests/runner/test_forking.py tests/runner/test_leftovers.py tests/runner/test_neighbours.py
FAULTS := tests/faults
CAMPAIGNS := tests/chaos/test_campaigns.py

export PATH := $(abspath $(BIN)):$(PATH)
# The tests start hundreds of interpreters, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test integration faults campaigns lint demo chaos bench redis
.PRECIOUS: %/bin/pip

# The tests mostly wait for ticks, so they use more processes than there are cores.
test: $(INSTALLED) redis
	$(BIN)/python -m pytest -n 7 --dist loadgroup $(addprefix --ignore=,$(INTEGRATION) $(FAULTS) $(CAMPAIGNS)) $(ARGS)

integration: $(INSTALLED) redis
	$(BIN)/python -m pytest -n 7 --dist loadgroup $(INTEGRATION) $(ARGS)

# These two use leases of a few seconds, so they get the machine to themselves.
faults: $(INSTALLED) redis
	$(BIN)/python -m pytest -n 3 $(FAULTS) $(ARGS)

campaigns: $(INSTALLED) redis
	$(BIN)/python -m pytest $(CAMPAIGNS) $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

demo: $(VENV)-demo/installed
	$(VENV)-demo/bin/python examples/demo/demo.py $(ARGS)

chaos: $(INSTALLED) redis
	$(BIN)/python -m tests.chaos $(ARGS)

# In an environment of its own: redis-py imports some of the test tools if it finds them, which slows every command.
bench: redis
	$(MAKE) VENV=$(VENV)-bench GROUP=bench $(VENV)-bench/installed
	$(VENV)-bench/bin/python -m benchmarks $(ARGS)

redis:
	@command -v redis-server >/dev/null || bash .ci/install redis-server

%/bin/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: set PYTHON")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || bash .ci/install python3-venv
	$(PYTHON) -m venv $*

$(INSTALLED): pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable ".[$$($(BIN)/python -c '$(EXTRAS)')]" --group $(GROUP)
	touch $@

# Only cronkit itself, with no extras or test tools. Python compiles the few modules that the demo imports.
$(VENV)-demo/installed: pyproject.toml | $(VENV)-demo/bin/pip
	$(VENV)-demo/bin/python -m pip install --quiet --no-compile --editable .
	touch $@
