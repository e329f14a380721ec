# Each target sets up what it needs in .venv. It takes Python 3.11 or later, and a C compiler to run natively.
PYTHON ?= python3
VENV ?= .venv
RUN := $(VENV)/bin/python -m
INSTALL := $(RUN) pip install --quiet --disable-pip-version-check

.PHONY: demo test test-sample test-all test-lowest test-free-threaded lint bench fuzz docs

demo: $(VENV)/.core
	$(VENV)/bin/python examples/demo.py out
	$(RUN) pirx debug out/settle.json --inputs out/inputs.npz

test: $(VENV)/.test
	$(RUN) pytest -q -n auto -m "not slow"

# The tests that need peers, downloads, a browser or an emulator: a seeded sample of each suite.
test-sample: $(VENV)/.peers
	$(RUN) pytest -q -n auto -m slow

test-all: $(VENV)/.peers
	PIRX_TEST_ALL=1 $(RUN) pytest -q -n auto

# With the oldest version of each dependency that pyproject.toml allows.
test-lowest: $(VENV)/.core
	$(INSTALL) uv
	$(RUN) uv venv --quiet --clear --python $(VENV)/bin/python build/lowest
	$(RUN) uv pip install --quiet --python build/lowest --resolution lowest-direct -e ".[test,onnx]"
	build/lowest/bin/python -m pytest -q -n auto -m "not slow"

# With the newest Python, without its GIL. It needs micromamba.
test-free-threaded:
	test -x build/python/bin/python || micromamba create -q -y -p ./build/python -c conda-forge python-freethreading=3.14
	$(MAKE) test PYTHON=build/python/bin/python VENV=build/free-threaded

lint: $(VENV)/.lint
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy --strict
	$(VENV)/bin/lint-imports

bench: $(VENV)/.peers
	$(INSTALL) torch jax
	$(INSTALL) --no-deps paddle2onnx # it pins an older onnx than it needs
	$(RUN) benchmarks.run $(ARGS)

# Ten minutes for each parser. model.bin needs clang with libFuzzer (Debian's clang and libclang-rt-dev).
fuzz: $(VENV)/.test
	$(INSTALL) -e ".[fuzz,onnx]"
	$(RUN) tests.fuzz $(ARGS)

# The tables in docs/ that come from the code, and additions to the snapshot of the public API.
docs: $(VENV)/.peers
	$(RUN) tests.support.op_tables
	$(RUN) tests.support.primitive_table
	$(RUN) tests.support.public_api

$(VENV)/.core: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) -e .
	touch $@

$(VENV)/.test: $(VENV)/.core
	$(INSTALL) -e ".[test]"
	touch $@

$(VENV)/.lint: $(VENV)/.core
	$(INSTALL) -e ".[lint,onnx]"
	touch $@

$(VENV)/.peers: $(VENV)/.test
	$(INSTALL) -e ".[peers]"
	$(INSTALL) --no-deps "silero-vad==6.3.*" # for its ONNX file alone
	touch $@
