PYTHON ?= python3
BIN := .venv/bin
# Test processes fill the cores themselves. A library's spare threads would only spin.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
# glibc would hand freed arrays back to the system, and each test would pay to fetch the pages again.
KEEP_MEMORY := MALLOC_TRIM_THRESHOLD_=1000000000 MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TOP_PAD_=67108864
PYTEST := $(ONE_THREAD) $(KEEP_MEMORY) $(BIN)/pytest -q -n auto --dist worksteal

.PHONY: demo test test-slow test-floors test-newest lint bench trials

demo: .venv/installed
	$(BIN)/proxylens demo

test: .venv/installed-dev
	$(PYTEST) -m "not slow"

test-slow: .venv/installed-dev
	$(PYTEST) -m slow

# The oldest releases of the libraries that pyproject.toml allows, in an environment of their own.
# Every model of the zoo is read and written back. Of the audits, only the quick ones run.
test-floors: export NUMBA_CACHE_DIR = $(CURDIR)/.venv-floors/kernels
test-floors: .venv-floors/installed
	.venv-floors/bin/proxylens demo >/dev/null
	$(ONE_THREAD) .venv-floors/bin/pytest -q -m "conformance or not slow" \
		$(addprefix tests/formats/test_,conformance.py deployed_models.py model_files.py points_tables.py)

# The newest Python and libraries. micromamba fetches the Python. Delete .venv-newest to update them.
test-newest: export NUMBA_CACHE_DIR = $(CURDIR)/.venv-newest/kernels
test-newest: .venv-newest/installed
	$(ONE_THREAD) .venv-newest/bin/pytest -q -k "not test_library_releases or scikit_learn or unchecked" \
		$(addprefix tests/formats/test_,conformance.py unreadable_models.py library_releases.py)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed-dev
	$(BIN)/pip install --quiet --editable ".[bench]"
	$(BIN)/python benchmarks/run.py

trials: .venv/installed-dev
	OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 $(BIN)/python benchmarks/trials.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	touch $@ .venv/installed

# statsmodels comes last. Beside the others, it makes pip try each of its old releases.
.venv-floors/installed: pyproject.toml .ci/floors.txt
	$(PYTHON) -m venv .venv-floors
	.venv-floors/bin/pip install --quiet --no-compile --requirement .ci/floors.txt --editable ".[catboost,excel]"
	.venv-floors/bin/pip install --quiet --no-compile --constraint .ci/floors.txt "statsmodels>=0.14"
	touch $@

# CatBoost often has no build for the newest Python, and its tests are then skipped.
.venv-newest/installed: pyproject.toml
	rm -rf .venv-newest
	micromamba create --quiet --yes --prefix $(CURDIR)/.venv-newest --channel conda-forge python pip
	.venv-newest/bin/pip install --quiet --no-compile --only-binary :all: --editable ".[lightgbm]" \
		xgboost-cpu interpret-core hypothesis pytest statsmodels
	-.venv-newest/bin/pip install --quiet --no-compile --only-binary :all: catboost
	touch $@
