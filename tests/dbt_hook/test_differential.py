"""One project goes through the same dbt commands with and without us, and all but `trace` must come out the same.

The tests follow on from one another.
"""

import datetime as dt
import json
import shutil
import subprocess

import duckdb
import pytest

from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse
from breadcrumbs.state.catalog.shared_capsules import all_shared
from tests.sampling import sample
from tests.support import Folder
from tests.warm_dbt import plain_dbt

pytestmark = pytest.mark.slow

TODAY = dt.datetime.now(dt.UTC).date()
RAW = f"""
    create schema raw;
    create table raw.events as
      select cast(n as integer) as id, timestamp '{TODAY}' - to_days(cast(n as integer)) as seen,
             case when n = 3 then 'bad' else cast(n as varchar) end as amount from range(5) as t(n);
    create table raw.prices as from (values
      ('a', 5, date '2025-01-01', null, now()::timestamp - interval 9 days),
      ('b', 6, date '2999-01-01', cast(null as date), now()::timestamp)) t(shop, price, from_date, to_date, loaded_at);
    create table raw.log (shop varchar, city varchar);
    create table raw.ended (shop varchar, city varchar);
"""
FRESHNESS = {"loaded_at_field": "loaded_at", "freshness": {"error_after": {"count": 2, "period": "day"}}}
HISTORY = {"breadcrumbs": {"history": {"valid_from": "from_date", "valid_to": "to_date"}}}
TABLES = [
    {"name": "events", "config": {"event_time": "seen"}},
    {"name": "prices", "config": {"meta": HISTORY, **FRESHNESS}},
]
OUTPUT = {"type": "duckdb", "path": "warehouse.duckdb", "threads": 1}
FILES = {
    "profiles.yml": {
        "shop": {"target": "prod", "outputs": {name: {**OUTPUT, "schema": name} for name in ("prod", "dev", "ci")}}
    },
    ".gitignore": "target/\nlogs/\nstate/\n*.duckdb\n*.out\n.user.yml\n",
    "seeds/shops.csv": "shop,city\na,Oslo\nb,Bergen\n",
    "models/schema.yml": {
        "sources": [{"name": "raw", "tables": TABLES}],
        "models": [
            {
                "name": "promised",
                "config": {"contract": {"enforced": True}},
                "columns": [{"name": "shop", "data_type": "varchar", "data_tests": ["unique"]}],
            }
        ],
    },
    "models/parent.sql": "select * from {{ ref('shops') }}",
    "models/child.sql": "select distinct * from {{ ref('parent') }}",
    "models/promised.sql": "select shop from {{ ref('parent') }}",
    "models/priced.sql": "select price from {{ source('raw', 'prices') }} where from_date < date '2900-01-01'",
    "models/hooked.sql": """
        {{ config(post_hook=[
            'insert into raw.log select * from {{ this }}',
            "copy {{ this }} to 'table.out' (format csv)",
            "copy (from {{ this }} order by 1) to 'query.out' (format csv)",
            'create or replace table raw.copied as select * from {{ this }}']) }}
        select * from {{ ref('parent') }} order by 1""",
    "models/batched.sql": f"""
        {{{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='seen',
                  batch_size='day', begin='{TODAY - dt.timedelta(4)}') }}}}
        select id, seen, cast(amount as integer) as amount from {{{{ source('raw', 'events') }}}}""",
    "snapshots/kept.sql": """
        {% snapshot kept %}{{ config(unique_key='shop', strategy='check', check_cols='all') }}
        select * from {{ ref('parent') }}{% endsnapshot %}""",
    "macros/operations.sql": """
        {% macro export() %}
          {% do run_query("copy (select * from " ~ ref('child') ~ " order by 1) to 'operation.out' (format csv)") %}
          {% do run_query("create or replace table raw.listed as select "
                          ~ adapter.get_columns_in_relation(ref('child')) | length ~ " as columns") %}
        {% endmacro %}
        {% macro add_shop() %}
          {% call statement(auto_begin=false) %}insert into {{ ref('parent') }} values ('z', 'Zug'){% endcall %}
        {% endmacro %}""",
}
PROJECT = {"models": {"+materialized": "table"}, "on-run-end": ["insert into raw.ended select * from prod.parent"]}
NODE_PARTS = ("config", "columns", "database", "schema", "alias", "identifier", "relation_name", "meta", "depends_on")


def connect(folder):
    return duckdb.connect(folder.dir / "warehouse.duckdb")


def relations(folder):
    """Each table and view outside our own schemas: its kind, columns and rows, without `trace` and times of day."""
    found = {}
    with connect(folder) as connection:
        listed = "select table_schema || '.' || table_name, table_type from information_schema.tables"
        for name, kind in connection.execute(f"{listed} where table_schema not like 'ledger%'").fetchall():
            columns = [row[:2] for row in connection.execute(f"describe {name}").fetchall()]
            is_model = not name.startswith("raw.")
            columns = [column for column in columns if not (is_model and column[0] == "trace")]
            steady = ", ".join(name for name, _ in columns if not name.startswith(("dbt_", "loaded_at")))
            kind = "BASE TABLE" if name in shared_views(folder) else kind
            found[name] = kind, columns, connection.execute(f"select {steady} from {name} order by all").fetchall()
    return found


def shared_views(folder):
    """These are the one difference that shared capsules make: a view stands where dbt would have a table."""
    with connect(folder) as connection:
        return {view.label for view in all_shared(DuckDBWarehouse(connection))}


def described(folder, metadata):
    is_shared = f"{metadata['schema']}.{metadata['name']}" in shared_views(folder)
    return {**metadata, "type": "BASE TABLE"} if is_shared else metadata


def artifact(folder, name):
    path = folder.dir / "target" / name
    return json.loads(path.read_text()) if path.exists() else {}


def outcome(folder, *arguments):
    code, printed = plain_dbt(folder.dir, *arguments)
    manifest = artifact(folder, "manifest.json")
    catalog = artifact(folder, "catalog.json") if "docs" in arguments else {}  # otherwise an earlier command's
    return {
        "exit": code,
        "listed": [line for line in printed.splitlines() if line.startswith(("shop.", "source:"))],
        "statuses": {
            (name, result["unique_id"]): (result["status"], result.get("batch_results"))
            for name in ("run_results.json", "sources.json")
            for result in artifact(folder, name).get("results", ())
        },
        "manifest": {
            key: {part: entry.get(part) for part in NODE_PARTS}
            for key, entry in {**manifest["nodes"], **manifest["sources"]}.items()
        },
        "catalog": {
            key: (described(folder, entry["metadata"]), [name for name in entry["columns"] if name != "trace"])
            for key, entry in {**catalog.get("nodes", {}), **catalog.get("sources", {})}.items()
        },
        "relations": relations(folder),
        "exports": {path.name: path.read_text() for path in folder.dir.glob("*.out")},
    }, printed


class Twins:
    def __init__(self, directory, storage):
        self.plain, self.traced = self.folders = [Folder.new(directory / n, FILES, **PROJECT) for n in ("a", "b")]
        self.traced.write({"breadcrumbs.yml": {"capsule_storage": storage}})
        self.storage = storage
        self.execute(RAW)

    def execute(self, sql):
        for folder in self.folders:
            with connect(folder) as connection:
                connection.execute(sql)

    def dbt(self, *arguments, expect=0):
        (without, _), (with_us, printed) = (outcome(folder, *arguments) for folder in self.folders)
        for part in without:
            assert with_us[part] == without[part], f"{part}\n{printed}"
        assert with_us["exit"] == expect, printed
        return with_us

    def tags(self, table):
        return [tag.partition("@")[0] for tag in self.traced.value(f"select distinct trace.src_set from {table}")]


@pytest.fixture(scope="module", params=sample(["shared", "inline"], 2))
def twins(tmp_path_factory, request):
    made = Twins(tmp_path_factory.mktemp("twins"), request.param)
    for command in (["init", "-q"], ["add", "."]):
        subprocess.run(["git", *command], cwd=made.traced.dir, check=True)
    return made


def test_hooks_and_exports_do_not_see_the_capsule(twins):
    built = twins.dbt("build", expect=1)
    assert built["exports"]["table.out"] == "shop,city\na,Oslo\nb,Bergen\n"
    assert twins.tags("prod.hooked") == ["seed.shops"]
    assert shared_views(twins.traced) == (
        {"prod.parent", "prod.child", "prod.priced"} if twins.storage == "shared" else set()
    )


def test_a_retry_builds_the_batch_that_failed(twins):
    twins.execute("update raw.events set amount = '3' where id = 3")
    assert [row[0] for row in twins.dbt("retry")["relations"]["prod.batched"][2]] == [0, 1, 2, 3, 4]
    assert twins.traced.json("status", expect=None)["failing_tests"] == []


def test_no_node_is_modified_until_it_is_edited(twins):
    twins.dbt("build")
    for folder in twins.folders:
        (folder.dir / "state").mkdir()
        shutil.copy(folder.dir / "target/manifest.json", folder.dir / "state")
    assert twins.dbt("ls", "--select", "state:modified", "--state", "state")["listed"] == []
    for folder in twins.folders:
        folder.edit("models/child.sql", "distinct", "DISTINCT")
    assert twins.dbt("ls", "--select", "state:modified", "--state", "state")["listed"] == ["shop.child"]


def test_a_deferred_parent_gives_its_tags(twins):
    twins.dbt("run", "--select", "state:modified", "--defer", "--state", "state", "--target", "dev")
    assert twins.tags("dev.child") == ["seed.shops"]


def test_a_clone_gives_its_tags(twins):
    twins.dbt("clone", "--select", "parent", "shops", "--state", "state", "--target", "ci")
    twins.dbt("run", "--select", "child", "--target", "ci")
    assert twins.tags("ci.child") == ["seed.shops"]
    twins.dbt("run", "--select", "parent", "--target", "ci")
    assert twins.tags("ci.parent") == ["seed.shops"]


def test_an_empty_build_is_stale(twins):
    twins.dbt("run", "--empty", "--select", "child", "priced")
    stale = {model["name"]: model["reason"] for model in twins.traced.json("status", expect=1)["stale"]}
    assert stale == dict.fromkeys(("child", "priced"), "dbt built it from only some rows")
    twins.dbt("run", "--select", "child", "priced")


def test_docs_and_freshness_are_of_the_sources_own_tables(twins):
    assert "source.shop.raw.prices" in twins.dbt("docs", "generate")["catalog"]
    twins.dbt("source", "freshness")


def test_an_operation_does_not_see_the_capsule(twins):
    assert twins.dbt("run-operation", "export")["relations"]["raw.listed"][2] == [(2,)]


def test_a_table_that_an_operation_wrote_to_is_built_again(twins):
    assert len(twins.dbt("run-operation", "add_shop")["relations"]["prod.parent"][2]) == 3
    assert twins.traced.run()["parent"] == "rebuilt"
    assert twins.traced.value("select count(*) from prod.parent") == 2


def test_nothing_new_shows_in_git(twins):
    new = subprocess.run(["git", "ls-files", "-o", "--exclude-standard"], cwd=twins.traced.dir, capture_output=True)
    assert new.stdout == b""
