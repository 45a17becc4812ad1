# Every target sets up .venv first. Pass options through ARGS: make train ARGS="model=gnn seed=1"
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check --no-compile
# Pip would compile on one core. Some packages ship files that are not meant to compile.
COMPILE := $(BIN)/python -m compileall -qq -j 0 -x '/tests?/' .venv/lib 2>/dev/null || true
TRAINING := .venv/.training
INSTALLED := .venv/.installed

.PHONY: train test lint format

train: $(TRAINING)
	$(BIN)/python train.py $(ARGS)

# Two test processes, whose idle threads must not spin. Their subprocesses reuse compiled modules.
# Sorted by their number of tests, the slowest files would come last, and leave one process idle.
test: $(INSTALLED)
	OMP_WAIT_POLICY=passive PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

# Only what training needs, in the tested versions. A constraint may name no extra.
$(TRAINING): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	@sed 's/\[.*\]//' requirements-dev.txt > .venv/constraints.txt
	$(PIP) --constraint .venv/constraints.txt --editable .
	@$(COMPILE)
	@touch $@

# Also the extras, and the tools for tests and lint.
$(INSTALLED): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(PIP) --requirement requirements-dev.txt --editable .
	@# For the tests of qml.from_qiskit. The plugin pins an older Qiskit, which its converters do not need.
	$(PIP) --no-deps pennylane-qiskit==0.45.0
	@$(COMPILE)
	@touch $@ $(TRAINING)
