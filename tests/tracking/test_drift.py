"""An incremental model is not verified by having been run."""

import datetime as dt

import pytest

from tests.tracking.books import INCREMENTAL, books

pytestmark = pytest.mark.slow


def counts(model):
    return model["added"], model["changed"], model["removed"]


def test_a_corrected_rate_is_listed_shown_and_repaired(tmp_path):
    folder = books(tmp_path, INCREMENTAL)
    folder.run()
    assert "Every model is verified" in folder.cli("status").out and folder.json("drift")["models"][0]["same"]
    late = (
        "insert into raw.orders values (3, 1, '03', 'USD', 5, 0), (4, 1, '04', 'USD', 1, 2), (5, 1, '04', 'USD', 1, 2)"
    )
    folder.execute(late)
    folder.run()
    folder.execute("update raw.rates set rate = 1.5 where currency = 'EUR'", "delete from raw.orders where id = 4")
    folder.run()
    [drifted] = folder.json("status", expect=1)["drifted"]
    assert (drifted["name"], *counts(drifted)) == ("lines", 1, 1, 1)
    assert "lines differs" in folder.json("reconcile", expect=1)["gaps"][0]
    assert "differs from its full refresh" in folder.cli("run", "--full").out

    before = folder.rows("select * from lines order by id")
    [found] = folder.json("drift", expect=1)["models"]
    assert (found["same"], *counts(found), found["columns"]) == (False, 1, 1, 1, ["usd"])
    assert [(row["in"], row["row"]["id"]) for row in found["rows"]] == [
        ("table", 1),
        ("full refresh", 1),
        ("full refresh", 3),
        ("table", 4),
    ]
    assert folder.rows("select * from lines order by id") == before

    assert folder.json("drift", "lines", "--repair")["models"][0]["repaired"]
    assert folder.rows("select month, usd from revenue order by 1") == [("03", 40), ("04", 1)]
    assert folder.rows("select * from lines where id in (2, 5) order by id") == [
        row for row in before if row[0] in (2, 5)
    ]
    assert folder.json("status")["drifted"] == [] and folder.json("drift")["models"][0]["same"]
    assert folder.rows(
        "select rows_added, rows_changed, rows_removed from ledger.builds "
        "where reason like '%repaired%' and action = 'patched' limit 1"
    ) == [(1, 1, 1)]
    assert folder.json("explain", "revenue", "usd", "--where", "month = '03'")["complete"]
    assert set(folder.run().values()) == {"skipped"}
    assert "not an incremental" in folder.cli("drift", "total", expect=2).err


def test_a_large_model_is_checked_in_the_keys_that_a_change_reaches(tmp_path):
    folder = books(tmp_path, INCREMENTAL)
    folder.execute("insert into raw.orders select i, 1, '04', 'USD', 1, 1 from range(10, 60010) as t (i)")
    folder.run()
    folder.execute("update raw.orders set amount = 2, synced = 2 where id = 10")
    folder.run()
    assert folder.json("status")["unchecked"] == []
    folder.execute("update raw.rates set rate = 2 where currency = 'USD'")  # which reaches too many
    folder.run()
    assert folder.json("status")["unchecked"] == [{"name": "lines"}] and "verified" not in folder.cli("status").out
    folder.execute("update raw.orders set amount = 3 where id = 1")
    folder.run()
    assert counts(folder.json("status", expect=1)["drifted"][0]) == (0, 1, 0)
    assert counts(folder.json("drift", expect=1)["models"][0]) == (0, 60002, 0)
    assert counts(folder.json("status", expect=1)["drifted"][0]) == (0, 60002, 0)


def test_a_row_beyond_a_microbatchs_lookback_is_found(tmp_path):
    today = dt.date.today()
    events = {"name": "events", "config": {"event_time": "happened"}}
    folder = books(
        tmp_path,
        {
            "models/events.yml": {"sources": [{"name": "log", "schema": "raw", "tables": [events]}]},
            "models/batched.sql": f"""
                {{{{ config(materialized='incremental', incremental_strategy='microbatch', event_time='happened',
                          batch_size='day', begin='{today - dt.timedelta(days=4)}') }}}}
                select * from {{{{ source('log', 'events') }}}}""",
        },
    )
    day = f"date '{today}' - {{}}".format
    folder.execute(
        "create table raw.events (happened timestamp, n integer)",
        f"insert into raw.events values ({day(0)}, 10), ({day(9)}, 1)",
    )
    folder.run()
    folder.execute(f"insert into raw.events values ({day(4)}, 500)")
    folder.run()
    assert counts(folder.json("status", expect=1)["drifted"][0]) == (1, 0, 0)
    assert [row["row"]["n"] for row in folder.json("drift", "batched", "--repair")["models"][0]["rows"]] == [500]
    assert folder.value("select sum(n) from batched") == 510


MODEL = """
    {{{{ config(materialized='incremental', unique_key='id', {}) }}}}
    select id, amount, synced, {} as extra from {{{{ ref('stg') }}}}
    {{% if is_incremental() %}} where synced > (select max(synced) from {{{{ this }}}}) {{% endif %}}"""


@pytest.fixture(scope="module")
def styles(tmp_path_factory):
    models = {
        "stamped": MODEL.format("", "now()"),
        "named_by_run": MODEL.format("", "'{{ invocation_id }}'"),
        "on_purpose": MODEL.format("full_refresh=false", "random()"),
        "first_seen": MODEL.format("incremental_strategy='merge', merge_exclude_columns=['extra']", "amount"),
        "hooked": MODEL.format("post_hook='delete from {{ this }} where id = 2'", "1"),
        "careful": "{% if execute and not is_incremental() and load_relation(this) %}"
        "{% do run_query('drop table raw.rates') %}{% endif %}" + MODEL.format("", "1"),
    }
    folder = books(tmp_path_factory.mktemp("styles"), {f"models/{name}.sql": sql for name, sql in models.items()})
    folder.run()
    folder.execute("update raw.orders set amount = 15, synced = 2 where id = 1")
    folder.run()
    return folder


def test_what_rightly_differs_from_a_full_refresh_is_no_drift(styles):
    status = styles.json("status")
    assert (status["drifted"], [one["name"] for one in status["unchecked"]]) == ([], ["careful", "hooked"])
    assert styles.value("select count(*) from raw.rates") == 2
    found = {model["name"]: model["ignored"] for model in styles.json("drift")["models"]}
    assert found == {
        "careful": [],
        "hooked": [],
        "first_seen": ["extra"],
        "named_by_run": ["extra"],
        "stamped": ["extra"],
    }
    assert styles.json("status")["unchecked"] == []


def test_a_repair_keeps_what_a_merge_is_told_to_leave_alone(styles):
    styles.execute("update raw.orders set amount = 16 where id = 1")
    styles.cli("drift", "first_seen", "--repair")
    assert styles.rows("select amount, extra from first_seen where id = 1") == [(16, 10)]


def test_a_label_or_a_stored_float_that_differs_is_drift_and_a_narrow_column_refuses_its_repair(tmp_path):
    models = {
        "labelled": MODEL.format("", "now() as loaded, '{{ invocation_id }}' as run, 'policy A'"),
        "floating": MODEL.format("", "cast(amount as double) + 25e9").replace("id, amount,", "id,"),
    }
    folder = books(tmp_path, {f"models/{name}.sql": sql for name, sql in models.items()})
    folder.run()
    folder.edit("models/labelled.sql", "policy A", "policy B")
    folder.execute(
        "alter table raw.orders alter amount type decimal(12, 4)", "update raw.orders set amount = amount + 0.0049"
    )
    folder.run()
    found = {one["name"]: (one["columns"], one["ignored"]) for one in folder.json("drift", expect=1)["models"]}
    assert found == {"floating": (["extra"], []), "labelled": (["amount", "extra"], ["loaded", "run"])}
    assert "cannot hold the new values" in folder.cli("drift", "labelled", "--repair", expect=1).err
    assert len(folder.json("status", expect=1)["drifted"]) == 2
