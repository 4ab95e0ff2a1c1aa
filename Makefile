PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python
# Without cached bytecode, each of the many processes that the tests start compiles every import.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test test-browser test-floors floors dev cyipopt types suite

demo: $(VENV)/.installed
	$(BIN)/python tools/install_cyipopt.py
	$(BIN)/wellposed lme camel --samples 500 --out out/camel

test: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(MAKE) --no-print-directory --jobs=2 types suite

# Opens a lesson in JupyterLab and moves a slider. It needs chromium on the PATH, or in $CHROMIUM.
test-browser: $(VENV)/.installed
	$(INSTALL) --editable ".[browser]"
	$(BIN)/pytest --noconftest tests/browser

# Any warning, such as one for a broken link, fails it.
docs: dev
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/sphinx-build --quiet --fail-on-warning --jobs auto docs build/site

dev: $(VENV)/.installed-dev

cyipopt: dev
	$(BIN)/python tools/install_cyipopt.py --required

types: dev
	$(BIN)/mypy

suite: cyipopt
	$(BIN)/pytest --nbmake -n auto --maxprocesses 4 --dist worksteal $(PYTEST_FLAGS)

# The tests with the oldest release of each dependency that pyproject.toml allows.
test-floors: FLOORS ?= .venv-floors
test-floors:
	$(MAKE) VENV=$(FLOORS) floors
	$(MAKE) VENV=$(FLOORS) suite

floors: | $(BIN)/uv
	$(INSTALL) --resolution lowest-direct --upgrade --only-binary :all: \
		--requirements pyproject.toml --extra vision --extra dask --extra global

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/.installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable ".[dev]"
	touch $@ $(VENV)/.installed
