"""An erasure reaches captures and tracked models, and takes nothing but the subject."""

import pytest

from tests.support import Folder, contract
from tests.tracking.books import SNAPSHOT, books, sources

pytestmark = pytest.mark.slow

CARDS = {
    "models/cards.sql": """
        {{ config(materialized='incremental', unique_key='id') }}
        select o.id, o.amount, c.id as customer, c.name from {{ ref('stg') }} as o
        left join {{ source('raw', 'customers') }} as c on c.id = o.customer
        {% if is_incremental() %} where o.id not in (select id from {{ this }}) {% endif %}""",
    "models/names.sql": """
        {{ config(materialized='table') }}
        select count(distinct name) as n, max(name) as last from {{ ref('tiers') }}""",
}


def holding(folder, text):
    tables = folder.rows("select table_schema || '.' || table_name from information_schema.tables")
    return sorted(name for (name,) in tables if text in str(folder.rows(f"select * from {name}")))


def test_an_erasure_reaches_captures_tracked_models_and_closes(tmp_path):
    folder = books(tmp_path, SNAPSHOT, CARDS)
    folder.run()
    folder.execute("update raw.customers set tier = 'gold'", "alter table raw.customers alter id type bigint")
    folder.cli("close", "before")
    folder.execute("delete from raw.customers where id = 2")
    report = folder.json("erase", "raw.customers", "--key", "2", "--change-closes", "--why", "request")
    assert report["unreached"] == [] and holding(folder, "Tarrant") == []
    assert b"Tarrant" not in (folder.dir / "warehouse.duckdb").read_bytes()
    assert folder.rows("select id, amount, name from cards order by id") == [(1, 10, "Ada Quill"), (2, 20, None)]
    assert folder.rows("select n, last from close_before.names") == [(1, "Ada Quill")]
    assert folder.json("close", "before", "--verify")["intact"] and folder.json("status")["stale"] == []


def test_an_erased_key_is_never_captured_again_and_its_readers_follow_the_table(tmp_path):
    folder = books(
        tmp_path,
        {
            "models/people.sql": "{{ config(materialized='table', unique_key='id') }}"
            "select * from {{ source('raw', 'customers') }}"
        },
    )
    folder.run()
    report = folder.json("erase", "raw.customers", "--key", "2", "--change-closes", "--why", "request")
    assert any("raw.customers still has the subject" in copy for copy in report["unreached"])
    behind_the_view, *others = holding(folder, "Tarrant")
    assert behind_the_view.startswith("ledger_rows.rows__people__") and others == ["main.people", "raw.customers"]
    assert "erased subject" in folder.json("close", "now")["warnings"][0]
    folder.execute("delete from raw.customers where id = 2")
    folder.run()
    assert holding(folder, "Tarrant") == ["close_now.people"]


def test_an_erasure_reaches_the_copy_of_an_untracked_source(tmp_path):
    folder = books(tmp_path, SNAPSHOT, settings={})
    folder.cli("close", "before")
    folder.execute("delete from raw.customers where id = 2")
    report = folder.json("erase", "raw.customers", "--key", "2", "--change-closes", "--why", "request")
    assert holding(folder, "Tarrant") == ["main.tiers"] and any("main.tiers" in copy for copy in report["unreached"])
    assert folder.json("close", "before", "--verify")["intact"]


def joined(columns, config="unique_key='id'", more=""):
    return f"""
        {{{{ config(materialized='incremental', {config}) }}}}
        select o.id, o.amount, {columns} from {{{{ ref('stg') }}}} as o
        left join {{{{ source('raw', 'customers') }}}} as c on c.id = o.customer {more}
        {{% if is_incremental() %}} where o.id not in (select id from {{{{ this }}}}) {{% endif %}}"""


def test_an_erasure_follows_each_role_and_each_earlier_form_of_a_model_and_keeps_the_orders(tmp_path):
    """A salary is too short for the search to find, so only lineage can."""
    paid = "c.id as payer, c.salary"
    models = {
        "two": joined(
            f"{paid}, d.id as payee, d.salary as payees",
            more="left join {{ source('raw', 'customers') }} as d on d.id = 3 - o.customer",
        ),
        "appended": joined(paid, "incremental_strategy='append'"),
        "narrowed": joined(paid, "unique_key='id', on_schema_change='sync_all_columns'"),
        "deleted": joined(paid),
        "made_plain": joined(paid),
        "hashed": joined("md5(concat(o.id, c.id)) as k, c.id as payer", "unique_key='k'"),
    }
    declared = sources()
    declared["sources"][0]["tables"][1]["columns"].append({"name": "salary", "config": {"meta": {"pii": True}}})
    folder = books(tmp_path, {f"models/{name}.sql": sql for name, sql in models.items()}, {"models/raw.yml": declared})
    folder.execute("alter table raw.customers add salary decimal(5, 1)", "update raw.customers set salary = id + 0.7")
    folder.cli("close", "before")
    (folder.dir / "models/deleted.sql").unlink()
    folder.execute("drop table deleted")
    folder.edit("models/narrowed.sql", ", c.salary", "")
    folder.edit("models/made_plain.sql", "'incremental'", "'table'")
    folder.run()
    folder.execute("delete from raw.customers where id = 2")
    report = folder.json("erase", "raw.customers", "--key", "2", "--change-closes", "--why", "request")

    assert holding(folder, "Decimal('2.7')") == []
    assert "ledger_captures.deleted__versions" in holding(folder, "Decimal('1.7')")
    assert report["unreached"] and all("hashed" in copy for copy in report["unreached"])
    for schema in ("main", "close_before"):
        assert folder.rows(f"select id, payer, payee from {schema}.two order by id") == [(1, 1, None), (2, None, 1)]
        for name in ("appended", "hashed"):
            assert folder.rows(f"select amount, payer from {schema}.{name} order by id") == [(10, 1), (20, None)]
    assert folder.json("close", "before", "--verify")["intact"]


def test_an_erasure_reaches_the_captures_of_a_source_that_is_declared_on_a_files_history(tmp_path):
    tables = [contract("staff", {"id": "integer", "name": "string"}, ["id"]), {"name": "staff__scd2"}]
    files = {
        "breadcrumbs.yml": {"settle_seconds": 0, "track": True},
        "models/hr.yml": {"sources": [{"name": "hr", "tables": tables}]},
        "models/ever.sql": "{{ config(materialized='incremental') }}"
        "select id, name from {{ source('hr', 'staff__scd2') }}",
    }
    folder = Folder.new(tmp_path, files)
    folder.deliver("hr.staff", "2025-01-31", "id,name\n1,Ada Quill\n2,Bo Tarrant\n")
    folder.run()
    assert len([table for table in holding(folder, "Tarrant") if table.startswith("ledger_captures")]) == 4
    report = folder.json("erase", "hr.staff", "--key", "2", "--change-closes", "--why", "request")
    assert (report["unreached"], holding(folder, "Tarrant")) == ([], [])
