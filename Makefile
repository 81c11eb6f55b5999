PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST := $(VENV)/lowest
QUICK_TESTS := tests/compatibility tests/formulations/test_printed_formulas.py tests/routes/test_cases.py tests/reading

.PHONY: demo test test-lowest lint notebooks benchmark

demo: $(VENV)/.core  ## Cross-check the SVM on the unscaled breast cancer data
	$(BIN)/svmqp check breast-cancer

test: $(VENV)/.dev  ## Run the tests, the examples in the docs, and the notebooks
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

# Numba keeps one version's compiled code in a folder, so this environment gets a folder of its own.
test-lowest: $(LOWEST)/.installed  ## Run the quick tests on the lowest versions that pyproject.toml allows
	NUMBA_CACHE_DIR=$(LOWEST)/compiled $(LOWEST)/bin/pytest $(QUICK_TESTS) $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

notebooks: $(VENV)/.notebook  ## Open the course in JupyterLab
	$(BIN)/jupyter lab notebooks $(ARGS)

benchmark: $(VENV)/.benchmark  ## Time svm.solve() beside its peers; add ARGS="--data FOLDER" for the public sets
	$(BIN)/python -m benchmarks.speed $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(LOWEST)/.installed: pyproject.toml .ci/lowest.py
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python .ci/lowest.py > $(LOWEST)/versions.txt
	$(LOWEST)/bin/python -m pip install --quiet --constraint $(LOWEST)/versions.txt --editable . anywidget pytest
	@touch $@

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
