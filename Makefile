PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
BIOME ?= $(firstword $(wildcard build/biome/bin/biome) biome)

.PHONY: demo ui docs test test-all test-dbt-1.12 lint bench
SOAKS := $(addprefix soak-,edits month oracles projects dbt-1.12 spark spark-cases spark-example)
.PHONY: soak $(SOAKS)

demo: $(INSTALLED)
	$(BIN)/breadcrumbs demo
	@echo "\nTo type these, first run: source $(BIN)/activate"

ui: $(INSTALLED)
	@test -d breadcrumbs-demo || $(BIN)/breadcrumbs demo
	$(BIN)/breadcrumbs ui --project breadcrumbs-demo

# The everyday tests. Those on Spark say why they are skipped where Java is absent; elsewhere they wait for test-all.
test: $(INSTALLED)
	$(BIN)/pytest -q -n 2 --dist loadgroup -rs -m "not slow and not soak and not postgres $$(command -v java >/dev/null && echo and not spark)"

# The others: Spark, PostgreSQL, browsers, the wheel and the guides.
test-all: $(INSTALLED)
	$(BIN)/pytest -q -n 2 --dist loadgroup --no-loadscope-reorder -rs -m "(slow or spark or postgres) and not soak"

# The hook rests on dbt's internals, so its tests also run on the other version that is supported.
ON_1.12 ?= not spark and not postgres and not slow and not soak
test-dbt-1.12: $(INSTALLED)
	test -x build/dbt-1.12/bin/python || $(PYTHON) -m venv build/dbt-1.12
	grep -v -e '^dbt-' -e '^databricks' constraints.txt > build/dbt-1.12/constraints.txt
	echo dbt-core-experimental-parser==2.0.0a4 | $(BIN)/uv pip install --overrides /dev/stdin --quiet --python build/dbt-1.12 --compile-bytecode --constraint build/dbt-1.12/constraints.txt --editable '.[postgres]' dbt-core==1.12.8 pytest pytest-xdist
	build/dbt-1.12/bin/pytest -q -n 2 --dist loadgroup -rs -m "$(ON_1.12)" tests/dbt_hook tests/claims/test_skips.py

# mypy and import-linter find a package by its folder's name, and three of ours are installed under another.
lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@mkdir -p build/names
	@ln -sfn ../../resources build/names/breadcrumb_resources
	@ln -sfn ../../sensors build/names/breadcrumb_sensors
	@ln -sfn ../../dbt_project build/names/breadcrumb_example
	PYTHONPATH=build/names $(BIN)/lint-imports --no-cache --no-logo
	MYPYPATH=build/names $(BIN)/mypy -p breadcrumbs -p breadcrumb_resources -p breadcrumb_sensors -p breadcrumb_assets -p breadcrumb_example -p benchmarks -m dbt_breadcrumbs -m docs.generate
	@command -v $(BIOME) >/dev/null || { echo "The explorer's JavaScript was not linted: Biome is missing. Put it on PATH, or run: micromamba create --prefix ./build/biome --channel conda-forge biome=2.4" >&2; exit 1; }
	$(BIOME) lint --error-on-warnings breadcrumbs/explorer/static

# Writes the reference pages from the code, and the site into build/site. Any warning fails it.
docs: $(INSTALLED)
	$(BIN)/python -m docs.generate
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

BENCHMARKS ?= load tracing dbt_overhead lineage scoped tracking explain questions close review explorer spark postgres
bench: $(INSTALLED)
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit 1; done

# What is too long for CI, in parts that can be run by themselves.
soak: $(SOAKS)

soak-edits: $(INSTALLED)
	$(BIN)/python -m tests.claims

soak-month: $(INSTALLED)
	$(BIN)/python -m tests.soak

ORACLES := tests/explain tests/history tests/lineage tests/questions tests/tracing
SOAK := $(BIN)/pytest -q -n 2 --dist loadgroup --no-loadscope-reorder -rs
soak-oracles: $(INSTALLED)
	$(SOAK) -m "soak and not spark" $(ORACLES)

soak-projects: $(INSTALLED)
	$(SOAK) -m "soak and not spark" $(ORACLES:%=--ignore %)

soak-spark: $(INSTALLED)
	$(SOAK) -m "soak and spark" --ignore tests/conformance

soak-spark-cases: $(INSTALLED)
	$(SOAK) -m "soak and spark" tests/conformance --ignore tests/conformance/test_example.py

soak-spark-example: $(INSTALLED)
	$(SOAK) -m soak tests/conformance/test_example.py

# test-dbt-1.12 has run the others.
soak-dbt-1.12:
	$(MAKE) test-dbt-1.12 ON_1.12="(postgres or slow or soak) and not spark"

# uv installs several times faster than pip. Without bytecode every dbt command takes seconds longer.
$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	$(BIN)/uv pip install --quiet --python .venv --compile-bytecode --constraint constraints.txt --editable '.[dev,spark,databricks,dagster-databricks,postgres,s3,mcp]'
	$(BIN)/python -m compileall -q breadcrumbs breadcrumb_assets resources sensors
	touch $@
