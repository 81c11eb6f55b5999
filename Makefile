PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint notebooks benchmark

demo: $(VENV)/.core  ## Cross-check the SVM on the unscaled breast cancer data
	$(BIN)/svmqp check breast-cancer

test: $(VENV)/.dev  ## Run the tests, the examples in the docs, and the notebooks
	$(BIN)/pytest $(ARGS)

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

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

$(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
