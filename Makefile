PYTHON ?= python3
RUN = .venv/bin/python -m

.PHONY: demo test lint bench

demo: .venv/has-plot
	$(RUN) graphspec demo

test: .venv/has-test
	$(RUN) pytest

lint: .venv/has-lint
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

bench: .venv/has-bench
	$(RUN) benchmarks.filters
	$(RUN) benchmarks.one_shot

# Installs the project with one of its extras.
.venv/has-%: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(RUN) pip install --quiet --editable ".[$*]"
	touch $@
