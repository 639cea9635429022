# uv builds .venv, on a Python of its own or on the newest one that PATH or pyenv offers.
UV := $(or $(shell command -v uv),.uv/bin/uv)
PYENV_BINS := $(shell pyenv root >/dev/null 2>&1 && printf ':%s' "$$(pyenv root)"/versions/3.1[3-9]*/bin "$$(pyenv root)"/versions/3.12*/bin)
BIN := .venv/bin

.PHONY: demo test test-slow test-lowest lint bench

demo: .venv/ready
	$(BIN)/python examples/01_quick_start.py

test: .venv/ready
	$(BIN)/pytest -n auto --dist worksteal -m "not slow"

test-slow: .venv/ready
	$(BIN)/pytest -n auto --dist worksteal -m slow

# A quick part of the tests, on the oldest versions that pyproject.toml allows.
test-lowest: .venv/ready
	@export PATH="$$PATH$(PYENV_BINS)"; $(UV) venv -q --clear --python "$$($(UV) python find 3.12 2>/dev/null || echo $(BIN)/python)" .venv-lowest
	$(UV) pip install -q --python .venv-lowest --resolution lowest-direct --compile-bytecode -r pyproject.toml --extra dask --group test
	NUMBA_CACHE_DIR=.venv-lowest/numba .venv-lowest/bin/pytest -n auto -m "not slow" tests/estimators/test_defaults.py tests/inputs tests/storage tests/evaluation/test_compare.py

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/ready
	$(UV) sync -q --group peers --compile-bytecode
	$(BIN)/python -m benchmarks $(ARGS)

.venv/ready: pyproject.toml | $(UV)
	@PATH="$$PATH$(PYENV_BINS)" $(UV) venv -q --clear --python '>=3.12' 2>/dev/null || { echo "bayesreg needs Python 3.12 or later: install one, then run make again."; exit 1; }
	$(UV) sync -q --compile-bytecode
	@touch $@

.uv/bin/uv:
	python3 -m pip install -q --target .uv uv
