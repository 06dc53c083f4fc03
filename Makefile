# Each target sets up what it needs in .venv. `make PYTHON=python3.15 test` chooses the Python.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint bench zipapp clean

demo: .venv/.installed
	$(BIN)/rawspider demo $(ARGS)

test: .venv/.installed-test
	$(BIN)/pytest $(ARGS)

lint: .venv/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict

bench: .venv/.installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

zipapp: .venv/.installed
	rm -rf build/zipapp
	$(PIP) --target build/zipapp .
	rm -rf build/zipapp/bin
	find build/zipapp \( -name '*.so' -o -name __pycache__ \) -prune -exec rm -rf {} +
	$(BIN)/python -m compileall -q -b -s build/zipapp --invalidation-mode unchecked-hash build/zipapp
	cp rawspider/__main__.py build/zipapp/
	$(BIN)/python -m zipapp build/zipapp --compress --python '/usr/bin/env python3' --output rawspider.pyz

clean:
	rm -rf .venv build rawspider.pyz

.venv/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14) and "rawspider needs Python 3.14 or later: set PYTHON")'
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/.installed-%: .venv/.installed
	$(PIP) --group $*
	touch $@
