PYTHON ?= python3
BENCHMARKS ?= filters one_shot small survey scaling kernels stiff splines solvers choice meshes eigenbasis ecosystem geometric mesh_files training labels tasks mnist_epochs files ranks
RUN = .venv/bin/python -m

FIRST ?= 0
COUNT ?= 200
LIMIT ?= 20

.PHONY: demo test campaign lint docs bench bench-quick gpu

demo: .venv/has-plot
	$(RUN) graphspec demo

test: .venv/has-test
	OPENBLAS_NUM_THREADS=1 $(RUN) pytest -n auto --maxprocesses 4

# Random calls with exact answers, one for each of COUNT seeds from FIRST on, with LIMIT seconds each.
campaign: .venv/has-test
	OPENBLAS_NUM_THREADS=1 $(RUN) tests.campaign $(FIRST) $(COUNT) --limit $(LIMIT)

lint: .venv/has-lint
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy

docs: .venv/has-docs
	rm -f docs/api/*.rst
	$(RUN) sphinx --fresh-env --fail-on-warning --quiet docs build/html

bench-quick: .venv/has-bench
	$(RUN) benchmarks.one_shot --quick
	$(RUN) benchmarks.filters --quick --repeats 2 --graphs Florida kNN --peers MKL PyTorch
	$(RUN) benchmarks.stiff --parts suite --repeats 1
	$(RUN) benchmarks.eigenbasis --repeats 1

bench: .venv/has-bench
	for name in $(BENCHMARKS); do $(RUN) benchmarks.$$name || exit; done

# Installs nothing: it uses the CuPy and PyTorch that a GPU machine already has.
gpu:
	$(PYTHON) -m benchmarks.on_gpu

# Installs the project with one of its extras.
.venv/has-%: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(RUN) pip install --quiet --editable ".[$*]"
	touch $@
