PYTHON ?= python3
BIN := .venv/bin
MACHINE := $(HOME)/.asv-machine.json

# For bench-site: at most STEPS commits of RANGE, and the benchmarks that match BENCH.
RANGE ?= HEAD~4..HEAD
STEPS ?= 5
BENCH ?= .

.PHONY: demo test test-checked docs bench scoreboard figures regressions bench-site lint

demo: .venv/.core
	$(BIN)/rankthree demo -o demo.ply

test: .venv/.dev
	$(BIN)/rankthree compile
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4

# The kernels' tests again, with every index checked. This code is compiled and cached apart.
test-checked: .venv/.dev
	RANKTHREE_CHECK_SPANS=1 $(BIN)/pytest -q --numprocesses 2 tests/kernels tests/linalg tests/bundle tests/geometry

# Every page is read again, or a second run would pass over the first one's warnings.
docs: .venv/.dev
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --doctree-dir build/doctrees docs build/docs
	@echo "Open build/docs/index.html"

# Rewrites the results in docs/performance.md. CASES="lstsq nnls" only prints the cases with one of those words.
# Peers get the BLAS kernel that OpenBLAS picks, and then the one for AVX2, which some of them prefer.
bench: .venv/.dev
ifdef CASES
	$(BIN)/python -m benchmarks.report $(CASES)
else
	rm -rf build/bench
	for run in 1 2 3; do \
		env -u OPENBLAS_CORETYPE $(BIN)/python -m benchmarks.report --run $$run && \
		OPENBLAS_CORETYPE=Haswell $(BIN)/python -m benchmarks.report --run $$run --rematch || exit; \
	done
	$(BIN)/python -m benchmarks.publish
endif

# Solves all that is in RANKTHREE_DATA, or with CASES="footage shots" a part. The peers' results stay in build/scoreboard.
scoreboard: .venv/.dev
	$(BIN)/python -m benchmarks.scoreboard $(CASES)

# Rewrites the README's tables.
figures: .venv/.dev
	$(BIN)/python -m benchmarks.scoreboard --publish
	$(BIN)/python -m benchmarks.sweep --seed 33 --publish

# BASE=main compares two commits. UPGRADE="numba==0.69" compares HEAD with and without those requirements.
# CASES="video lstsq" compares only the cases with one of those words.
regressions: .venv/.dev
	$(BIN)/python -m benchmarks.gate $(BASE) --cases $(CASES) $(if $(UPGRADE),--upgrade $(foreach each,$(UPGRADE),'$(each)'))

# asv exits with 2 if a benchmark fails, as it must at a commit older than the function that it measures.
bench-site: .venv/.asv | $(MACHINE)
	$(BIN)/asv run --skip-existing --show-stderr --steps $(STEPS) --bench '$(BENCH)' '$(RANGE)' || test $$? = 2
	$(BIN)/asv publish
	$(BIN)/python -m benchmarks.offline_site
	@echo "Serve it with: $(BIN)/asv preview"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

# asv builds environments of its own, so it needs none of the rest.
.venv/.asv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet "asv>=0.6.5"
	touch $@

$(MACHINE): | .venv/.asv
	$(BIN)/asv machine --yes
