"""On an adapter that is not supported, dbt builds untraced, and lineage comes from what dbt knows."""

import json

import pytest

from breadcrumbs import engines
from breadcrumbs.dbt_hook import command
from tests.support import Folder

COLUMNS = [{"name": name} for name in ("id", "amount", "placed", "note")]
FILES = {
    "models/schema.yml": {
        "sources": [{"name": "raw", "tables": [{"name": "orders", "columns": COLUMNS}, {"name": "bare"}]}],
        "exposures": [
            {"name": "board", "type": "dashboard", "owner": {"name": "Sales"}, "depends_on": ["ref('last')"]}
        ],
    },
    "models/large.sql": "{{ config(materialized='ephemeral') }} select * from {{ source('raw', 'orders') }}",
    "models/growing.sql": """
        {{ config(materialized='incremental') }}
        select distinct on (id) id, amount::numeric as amount from {{ ref('large') }}
        {% if is_incremental() %} where placed > now() and id not in (select id from {{ this }}) {% endif %}""",
    "models/last.sql": "select sum(amount) filter (where id > 0) as total from {{ ref('growing') }}",
    "models/unknown.sql": "select * from {{ source('raw', 'bare') }}",
}
SETUP = [
    "create schema if not exists raw",
    "create table if not exists raw.orders as select 1 as id, 2 as amount, now() as placed, 'x' as note",
    "create table if not exists raw.bare as select 1 as a, 2 as b",
]


def reached(folder, name):
    found = folder.json("blast", name)
    return found["complete"], {node["id"] for node in found["impacted"] if node["type"] in ("model_column", "model")}


@pytest.mark.postgres
def test_a_project_on_another_adapter_is_built_untraced_and_has_lineage(tmp_path, postgres, monkeypatch, request):
    """PostgreSQL stands in for one, in this process and in dbt's."""
    pytest.importorskip("dbt.adapters.postgres")
    request.addfinalizer(lambda: engines.ENGINES.append("postgres"))
    engines.ENGINES.remove("postgres")
    without = "from breadcrumbs.engines import ENGINES; ENGINES.remove('postgres')"
    monkeypatch.setattr("breadcrumbs.declared.dbt_command.PROGRAM", f"{without}; from dbt.cli.main import cli; cli()")
    folder = Folder.new(tmp_path, FILES, postgres.new_database(), **{"on-run-start": SETUP})
    folder.cli("init")
    assert folder.dbt("build", "--warn-error").count("is not a supported adapter") == 1
    assert "supported are" in folder.cli("run", expect=2).err
    assert reached(folder, "raw.bare.a") == (False, {"unknown"})
    folder.dbt("docs", "generate")
    assert reached(folder, "raw.bare.a") == (True, {"unknown.a"})
    assert reached(folder, "raw.orders.note") == (True, {"large.note"})
    assert "last.total" in reached(folder, "raw.orders.placed")[1]
    assert folder.json("graph", "--store")["stored"]
    folder.edit("models/last.sql", "as total", "as renamed")
    assert not folder.json("check-change", expect=1)["passed"]
    folder.cli("remove")
    assert not (tmp_path / "breadcrumbs.yml").exists()


def compiled_project(directory, adapter, sql):
    """A folder that has only dbt's manifest, as on a machine without the adapter."""
    place = {"database": "my-db", "schema": "raw", "package_name": "shop", "original_file_path": "models/made.sql"}
    source = {"unique_id": "s", "resource_type": "source", "source_name": "raw", "name": "orders", **place}
    source |= {"identifier": "orders", "columns": {column["name"]: column for column in COLUMNS}}
    model = {"unique_id": "m", "resource_type": "model", "name": "made", "alias": "made", "language": "sql", **place}
    model |= {"depends_on": {"nodes": ["s"]}, "config": {"materialized": "view"}, "raw_code": sql, "compiled_code": sql}
    manifest = json.dumps({"nodes": {"m": model}, "sources": {"s": source}, "macros": {}})
    return Folder.new(directory, {"breadcrumbs.yml": {}, "target/manifest.json": manifest}, {"type": adapter})


@pytest.mark.parametrize(
    ("adapter", "sql"),
    [
        (
            "snowflake",
            "select iff(ID > 0, note:a.b::string, null) as a, dateadd(day, 1, placed) as b, amount as c "
            'from "my-db".RAW.ORDERS qualify row_number() over (partition by id order by placed) = 1',
        ),
        (
            "snowflake",
            "select listagg(note, ',') within group (order by id) as a, amount as c from raw.orders group by 2",
        ),
        (
            "bigquery",
            "select * except (id, amount, placed, note), safe_cast(note as int64) as a, "
            "date_trunc(placed, month) as b, "
            "amount as c from `my-db`.`raw`.`orders`",
        ),
        ("bigquery", "select countif(note = 'x') as a, amount as c from `my-db.raw.orders` group by c"),
        ("redshift", "select note || 'x' as a, datediff(day, placed, placed) as b, amount as c from raw.orders"),
    ],
)
def test_sql_is_read_in_the_adapters_dialect(tmp_path, adapter, sql):
    assert reached(compiled_project(tmp_path, adapter, sql), "raw.orders.note") == (True, {"made.a"})


@pytest.mark.parametrize(
    ("adapter", "sql"),
    [
        ("bigquery", "select id, note as amount from raw.orders qualify rank() over (order by amount) = 1"),
        ("snowflake", "select f.value as a from raw.orders, lateral flatten(input => note) as f"),
        ("exasol", "select note as a from raw.orders"),
    ],
)
def test_what_cannot_be_followed_is_wider_and_incomplete(tmp_path, adapter, sql):
    assert reached(compiled_project(tmp_path, adapter, sql), "raw.orders.amount") == (False, {"made"})


def test_a_model_edited_since_the_manifest_is_not_trusted(tmp_path):
    folder = compiled_project(tmp_path, "snowflake", "select note as a from raw.orders")
    folder.write({"models/made.sql": "select amount as a from raw.orders"})
    assert reached(folder, "raw.orders.amount") == (False, {"made"})


def test_a_databricks_target_without_the_extra_gets_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(engines, "adapter_version", lambda adapter: None)
    folder = Folder.new(tmp_path, {"breadcrumbs.yml": {}}, {"type": "databricks"})
    assert "pip install 'data-breadcrumbs[databricks]'" in folder.cli("run", expect=2).err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "expect", "said"),
    [
        (
            "import breadcrumbs.dbt_hook.command as c; c.dbt_version = lambda: (1, 99)",
            0,
            "dbt 1.99 has not been tested",
        ),
        ("import dbt.task.run as r; del r.RunTask.get_hook_sql", 2, "cannot hook into dbt"),
    ],
)
def test_another_version_of_dbt_never_builds_untraced_in_silence(tmp_path, monkeypatch, change, expect, said):
    assert command.dbt_version() in command.TESTED_VERSIONS
    monkeypatch.setattr("breadcrumbs.declared.dbt_command.PROGRAM", f"{change}; from dbt.cli.main import cli; cli()")
    folder = Folder.new(tmp_path, {"breadcrumbs.yml": {}, "models/a.sql": "select 1 as a"})
    assert said in folder.dbt("run", expect=expect)
