PYTHON ?= python$(shell cat .python-version)
VENV := .venv
BIN := $(VENV)/bin

.PHONY: demo test lint stubs constraints

demo: $(VENV)/installed
	rm -rf build/demo
	$(BIN)/fraudline demo --home build/demo

test: $(VENV)/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python proto/generate.py --check

stubs: $(VENV)/installed
	$(BIN)/python proto/generate.py

# Pins what is installed now. Torch's build tag is dropped, so that CPU and CUDA builds both fit.
constraints:
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > constraints.txt

$(VENV)/installed: .python-version pyproject.toml constraints.txt
	$(PYTHON) -m venv --clear $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
