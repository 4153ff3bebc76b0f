"""The macros for writing a capsule by hand, and the generic tests, in a dbt project that has no breadcrumbs.yml."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

from breadcrumbs.declared.dbt_process import QUIET_ENVIRONMENT
from breadcrumbs.sql import capsule
from breadcrumbs.sql.tracing import Provenance
from tests.history.support import make_project
from tests.tracing.bench import FIXTURES, Bench, bag, stored, tag
from tests.tracing.on_engine import EngineBench, spark_bench
from tests.warehouse.spark import spark_port, spark_target  # noqa: F401

SHIPPED = Path(__file__).parents[2] / "dbt_project"
SOURCES = ("customer", "country", "web", "shop")
LONG = f"id not in ({', '.join(map(str, range(100, 200)))})"
# name: (by hand, the same model as plain SQL, what src_set means)
MODELS = {
    "extended": (
        f"""select id, {{{{ trace_extend('trace', ["filter:name <> 'it''s?' and {LONG}", 'select:id']) }}}} as trace
        from {{{{ ref('s_customer') }}}}""",
        f"select id from customer where name <> 'it''s?' and {LONG}",
        "consulted",
    ),
    "joined": (
        """select id, {{ trace_join('c.trace', 'k.trace', 'country', 'select:id', [ref('s_country')]) }} as trace
        from {{ ref('s_customer') }} c left join {{ ref('s_country') }} k on k.code = c.country""",
        "select id from customer c left join country k on k.code = c.country",
        "consulted",
    ),
    "joined_fed": (
        """select id, {{ trace_join('c.trace', 'k.trace', 'country', 'select:id') }} as trace
        from {{ ref('s_customer') }} c left join {{ ref('s_country') }} k on k.code = c.country""",
        "select id from customer c left join country k on k.code = c.country",
        "fed",
    ),
    "grouped": (
        """with rows_ as (
            select k, {{ trace_union('trace', ['web', 'shop'], consulted=[ref('s_shop')]) }} as trace
            from {{ ref('s_web') }}
            union all
            select k, {{ trace_union('trace', ['web', 'shop'], consulted=[ref('s_web')]) }} from {{ ref('s_shop') }}
        )
        select k, count(*) as n, {{ trace_group('trace', 'aggregate:by=k fn=count(*)') }} as trace
        from rows_ group by k""",
        "select k, count(*) as n from (select * from web union all select * from shop) group by k",
        "consulted",
    ),
    "folded": (
        """select k, v, tag, {{ trace_extend('trace', ['filter:k > 0'] * 70) }} as trace
        from {{ ref('s_web') }} where k > 0""",
        "select * from (" * 69 + "select * from web where k > 0" + ") where k > 0" * 69,
        "consulted",
    ),
}
OTHERS = {
    "blank": "select id, case when id > 1 then trace end as trace from {{ ref('joined') }}",
    "older": "{{ config(materialized='incremental') }} select * from {{ ref('blank') }}",
    "forged": "select struct_update(trace, prov_hash := 'ab') as trace from {{ ref('joined') }}",
    "searched": f"{{{{ provenance_search(ref('joined_fed'), '{tag('country')}') }}}}",
    "compared": "{{ equivalence_check(ref('joined'), invocation_id, invocation_id, ref('joined_fed')) }}",
}
NAMES_COUNTRY = {"trace_names_dataset": {"arguments": {"dataset": "src.country"}}}
TESTS = {
    "joined": ["trace_present", "trace_hash_matches", NAMES_COUNTRY],
    "joined_fed": [NAMES_COUNTRY],
    "blank": ["trace_present"],
    "older": ["trace_present"],
    "forged": ["trace_hash_matches"],
}


def dbt_build(folder, output, *arguments, raw=str):
    for part in ("macros/breadcrumbs", "tests/generic"):
        shutil.copytree(SHIPPED / part, folder / part)
    seeded = {
        f"s_{name}": f"select *, {{{{ trace_seed('{tag(name)}') }}}} as trace from {raw(name)}" for name in SOURCES
    }
    models = {**seeded, **{name: forms[0] for name, forms in MODELS.items()}, **OTHERS}
    (folder / "models").mkdir()
    for name, sql in models.items():
        (folder / "models" / f"{name}.sql").write_text(sql)
    # As warnings, failed tests do not keep dbt from building what comes after them.
    defaults = {"models": {"+materialized": "table"}, "data_tests": {"+severity": "warn"}}
    files = {
        "dbt_project.yml": {"name": "by_hand", "profile": "p", **defaults},
        "profiles.yml": {"p": {"target": "t", "outputs": {"t": output}}},
        "models/tests.yml": {"models": [{"name": name, "data_tests": tests} for name, tests in TESTS.items()]},
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    command = [sys.executable, "-c", "from dbt.cli.main import cli; cli()", "build", "--profiles-dir", ".", *arguments]
    done = subprocess.run(command, cwd=folder, env=QUIET_ENVIRONMENT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    return json.loads((folder / "target" / "run_results.json").read_text())["results"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("by_hand")
    with duckdb.connect(folder / "db.duckdb") as db:
        db.execute((FIXTURES / "tables.sql").read_text())
    results = dbt_build(folder, {"type": "duckdb", "path": "db.duckdb"})
    with duckdb.connect(folder / "db.duckdb", read_only=True) as db:
        yield db, results


def without_build(rows):
    return bag((*row[:-1], {**row[-1], "build": None}) for row in rows)


def automatic(name):
    bench, (_, plain, meaning) = Bench(), MODELS[name]
    inputs = {source: Provenance([tag(source)], [capsule.source_route(f"src.{source}")], False) for source in SOURCES}
    return stored(bench.db, bench.trace(plain, inputs, meaning=meaning).sql)


@pytest.mark.parametrize("name", MODELS)
def test_macros_give_the_capsule_that_automatic_tracing_gives(built, name):
    (columns, rows), (found_columns, found) = automatic(name), stored(built[0], f"select * from {name}")
    assert (found_columns, without_build(found)) == (columns, without_build(rows))


def check_on(bench, target, folder):
    def bare(name):
        return (
            f"(select {', '.join(column.name for column in bench.tables[name].columns)} from {bench.schema}.{name}) t"
        )

    results = dbt_build(folder, {**target, "schema": bench.schema}, "--exclude", *OTHERS, raw=bare)
    for name in MODELS:
        found = [tuple(row.values()) for row in bench.warehouse.run(f"select * from {name}")]
        assert without_build(found) == without_build(automatic(name)[1])
    assert sorted(result["failures"] for result in results if result["unique_id"].startswith("test.")) == [0, 0, 0, 2]


@pytest.mark.spark
def test_macros_and_generic_tests_on_spark(spark_port, tmp_path):  # noqa: F811
    with spark_bench(spark_port, tmp_path / "bench") as spark:
        check_on(spark, spark_target(spark_port), tmp_path / "by_hand")


@pytest.mark.postgres
def test_macros_and_generic_tests_on_postgres(postgres, tmp_path):
    with make_project(tmp_path / "bench", target := postgres.new_database()).warehouse() as warehouse:
        check_on(EngineBench(warehouse, "public"), target, tmp_path / "by_hand")


def test_each_generic_test_passes_a_sound_model_and_fails_a_broken_one(built):
    failures = {
        r["unique_id"].split(".")[2].strip("_"): r["failures"] for r in built[1] if r["unique_id"].startswith("test.")
    }
    assert failures == {
        "trace_present_joined": 0,
        "trace_present_older": 0,
        "trace_present_blank": 1,
        "trace_hash_matches_joined": 0,
        "trace_hash_matches_forged": 1,
        "trace_names_dataset_joined_src_country": 0,
        "trace_names_dataset_joined_fed_src_country": 2,
    }


def test_the_saved_queries(built):
    assert built[0].execute("select id from searched order by id").fetchall() == [(1,), (2,), (4,)]
    compared = built[0].execute("select rows_a, rows_b, in_both from compared order by 1").fetchall()
    assert compared == [(0, 2, False), (5, 3, True)]
