export PATH := $(CURDIR)/.venv/bin:$(PATH)
SOURCES = $(shell git ls-files --cached --others --exclude-standard '*.cpp' '*.hpp' '*.h' '*.cu' '*.cuh')

.PHONY: format
format:
	clang-format -i $(SOURCES)
	ruff check --fix-only --quiet
	ruff format
