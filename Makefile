# Needs only a C++ compiler, make and Python; see docs/install.md.
PYTHON ?= python3
# NATIVE compiles for this machine's GPUs, and for none if it has none. Also AUTO, ON or OFF.
CUDA ?= NATIVE
CMAKE_FLAGS ?=
JOBS ?= $(shell nproc)

# make looks a simple command up on the PATH that it started with, so recipes name the tools by path.
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

CONFIGURE = $(BIN)/cmake --preset release --log-level=STATUS -DINDWELL_CUDA=$(CUDA) $(CMAKE_FLAGS)
PYTHON_FLAGS = -DINDWELL_PYTHON=ON -DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python"
SOURCES = $(shell find $(wildcard bench) cmake examples include python src tests \
                       -name '*.[ch]pp' -o -name '*.h' -o -name '*.cu' -o -name '*.cuh')

.PHONY: all demo setup package test oracles sanitize lint style tidy format wheel clean
.NOTPARALLEL:

all: .venv/.build
	$(CONFIGURE) -DINDWELL_TESTS=OFF -DINDWELL_PYTHON=OFF
	$(BIN)/cmake --build build --target indwell_cli

demo: all
	build/indwell demo

# Fetches all that the tests need.
setup: .venv/.build .venv/.test
	$(CONFIGURE) $(PYTHON_FLAGS)

# Builds everything, then installs the Python package from the same build folder, so nothing compiles twice.
package: setup
	$(BIN)/cmake --build build
	$(BIN)/pip install --quiet --no-build-isolation -Cbuild-dir=build .
	@$(BIN)/cmake -B build -U 'SKBUILD*' -U CMAKE_INSTALL_PREFIX > /dev/null # pip's temporary folders are gone

test: package
	$(BIN)/ctest --preset release
	$(BIN)/pytest

oracles: .venv/.oracles

sanitize: .venv/.build
	$(BIN)/cmake --preset sanitize
	$(BIN)/cmake --build --preset sanitize --target indwell_tests cool_slab multiply train_network
	$(BIN)/ctest --preset sanitize

lint: style tidy

style: .venv/.build .venv/.test .venv/.lint
	@$(BIN)/clang-format --dry-run --Werror $(SOURCES)
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy

# Takes the files one by one, so it also shows that each compiles alone. FILES="src/io tests/io" checks only those.
tidy: .venv/.build .venv/.test .venv/.lint
	$(BIN)/cmake --preset release -B build-lint --log-level=WARNING -DINDWELL_UNITY=OFF $(PYTHON_FLAGS)
	$(BIN)/python cmake/tidy.py build-lint $(JOBS) $(FILES)

format: .venv/.lint
	@$(BIN)/clang-format -i $(SOURCES)
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format

wheel: $(BIN)/pip
	$(BIN)/pip wheel --no-deps --wheel-dir dist .

clean:
	rm -rf build build-lint build-portable build-sanitize dist

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# One of pyproject.toml's dependency groups.
.venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet 'pip>=25.1'
	$(BIN)/pip install --quiet --group $*
	@touch $@
