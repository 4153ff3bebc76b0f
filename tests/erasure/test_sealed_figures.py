"""An erasure moves no sealed figure unasked, and `--redact` forgets the person and keeps the money."""

import hashlib
from decimal import Decimal

import pytest

from tests.masking.planted import everything_in, files_in, leaks
from tests.support import Folder, contract

pytestmark = pytest.mark.slow

PII = {"data_type": "string", "config": {"meta": {"pii": True}}}
COLUMNS = {"id": "integer", "email": PII, "segment": "string"}
CUSTOMERS = "id,email,segment\n1,zqone@x,retail\n2,two@x,retail\n3,three@x,trade\n"
MODELS = {
    "people": "select id, upper(email) as email from {{ source('crm', 'customers') }}",
    "by_segment": "select segment, sum(amount) as revenue from {{ source('raw', 'orders') }} as o "
    "join {{ source('crm', 'customers') }} as c on c.id = o.customer group by segment",
    "kept": "{{ config(materialized='incremental', unique_key='id') }} select id, email, segment "
    "from {{ source('crm', 'customers') }}",
}
SEALED = "select revenue from close_january.by_segment where segment = 'retail'"
ERASE = ("erase", "crm.customers", "--key", "1")


def closed(directory, is_tracked, connection=None, models=MODELS, cut=()):
    customers = contract("customers", COLUMNS, ["id"], required=["email"])
    if is_tracked:
        customers["config"]["meta"] = {"breadcrumbs": {"track": {"key": ["id"]}}}
    files = {f"models/{name}.sql": sql for name, sql in models.items()} | {
        "breadcrumbs.yml": {"settle_seconds": 0, "track": True},
        "models/all.yml": {
            "sources": [{"name": "crm", "tables": [customers]}, {"name": "raw", "tables": [{"name": "orders"}]}]
        },
    }
    folder = Folder.new(directory, files, connection, models={"+materialized": "table"})
    folder.execute(
        "create schema raw",
        "create table raw.orders as select * from (values (1, 60.00), (2, 40.50), (3, 7.00)) t(customer, amount)",
    )
    if is_tracked:
        rows = ", ".join("({}, '{}', '{}')".format(*line.split(",")) for line in CUSTOMERS.split()[1:])
        folder.execute(
            "create schema crm", f"create table crm.customers as select * from (values {rows}) t(id, email, segment)"
        )
    else:
        folder.deliver("crm.customers", "2025-01-31", CUSTOMERS + "1,zqone@x,retail,one field too many\n")
    if cut:
        folder.run()
    folder.cli("close", "january", *cut)
    return folder


@pytest.mark.parametrize(
    ("is_tracked", "engine"),
    [
        (False, None),
        (True, None),
        pytest.param(False, "postgres", marks=pytest.mark.postgres),
        pytest.param(True, "postgres", marks=[pytest.mark.postgres, pytest.mark.soak]),
    ],
)
def test_it_is_refused_with_the_figures_and_a_redaction_keeps_them(request, tmp_path, is_tracked, engine):
    shop = closed(tmp_path, is_tracked, engine and request.getfixturevalue(engine).new_database())
    schema = shop.project.connection.get("schema", "main")
    before = everything_in(shop)
    refused, rehearsed = shop.json(*ERASE, expect=1), shop.json(*ERASE, "--dry-run")
    [move] = refused["closes"]
    assert (move["close"], move["table"], move["changed"]) == ("january", "by_segment", 1)
    assert move["figures"] == [{"column": "revenue", "before": 107.5, "after": 47.5}]
    assert rehearsed["closes"] == refused["closes"] and shop.json(*ERASE, "--redact", "--dry-run")["closes"] == []
    said = shop.cli(*ERASE, expect=1).out
    assert all(words in said for words in ("107.50", "47.50", "--redact", "--change-closes"))
    assert everything_in(shop) == before

    if is_tracked:
        shop.execute("update crm.customers set email = null where id = 1")
    assert len(shop.json(*ERASE, "--redact")["unreached"]) == bool(engine)  # a server's logs and backups
    assert shop.value(SEALED) == Decimal("100.50") and shop.json("close", "january", "--verify")["intact"]
    assert shop.rows("select id, email from close_january.people order by id")[:2] == [(1, None), (2, "TWO@X")]
    assert shop.rows(f"select email, segment from {schema}.kept where id = 1") == [(None, "retail")]
    assert (
        leaks(
            {"tables": everything_in(shop), **files_in(shop.dir / ".breadcrumbs/kept", shop.dir / "landing")}, "zqone"
        )
        == []
    )

    if is_tracked:
        shop.execute("update crm.customers set email = 'zqone@x', segment = 'trade' where id = 1")
    else:
        shop.deliver("crm.customers", "2025-02-28", CUSTOMERS.replace("zqone@x,retail", "zqone@x,trade"))
        assert "redacted" in shop.cli("reload", "crm.customers@2025-01-31#1", expect=1).err
    shop.run()
    assert shop.value(f"select revenue from {schema}.by_segment where segment = 'trade'") == 67
    history = shop.rows(f"select * from {'ledger_captures.crm__customers' if is_tracked else 'crm.customers'}__scd2")
    assert leaks({"history": str(history), **files_in(shop.dir / ".breadcrumbs/kept")}, "zqone") == []
    assert shop.json("reconcile")["gaps"] == []


def test_figures_move_when_asked_and_the_key_cannot_be_found_from_the_warehouse(tmp_path):
    shop = closed(tmp_path, is_tracked=False)
    assert shop.json(*ERASE, "--change-closes")["closes"][0]["table"] == "by_segment"
    assert shop.value(SEALED) == Decimal("40.50") and shop.json("close", "january", "--verify")["intact"]
    [(salt, digest)] = shop.rows("select salt, digest from ledger.erasures")
    assert hashlib.sha256(f"{salt}1:1".encode()).hexdigest() not in digest

    key = (shop.dir / ".breadcrumbs/kept/erasure.key").rename(shop.dir / "elsewhere")
    shop.deliver("crm.customers", "2025-02-28", CUSTOMERS)
    assert "erasure.key" in shop.cli("run", expect=1).out
    key.rename(shop.dir / ".breadcrumbs/kept/erasure.key")
    shop.run()
    assert shop.rows("select id from people order by id") == [(2,), (3,)]


def test_a_hook_that_computes_across_rows_may_move_a_figure(tmp_path):
    share = "update {{ this }} set share = 100 / (select count(*) from {{ this }})"
    models = {
        name: f"{{{{ config(post_hook={hook!r}) }}}} select id, 0 as share from {{{{ source('crm', 'customers') }}}}"
        for name, hook in {"shares": share, "analysed": "analyze {{ this }}"}.items()
    }
    shop = closed(tmp_path, is_tracked=False, models=models, cut=("--cut", "2025-01-31"))
    [move] = shop.json(*ERASE, expect=1)["closes"]
    assert (move["table"], move["note"]) == ("shares", "it may change: a hook writes to it")


@pytest.mark.postgres
@pytest.mark.soak
def test_a_model_that_the_builder_sees_in_part_is_neither_sealed_nor_called_clear(postgres, tmp_path):
    shop = closed(tmp_path, False, postgres.new_database())
    kept = f"{shop.project.connection['schema']}.kept"
    shop.execute(
        f"alter table {kept} enable row level security, force row level security",
        f"create policy trade on {kept} using (segment = 'trade') with check (true)",
    )
    assert "may hide rows of kept" in shop.cli("close", "february", expect=1).err
    assert any(f"{kept} could not be searched" in line for line in shop.json(*ERASE, "--redact")["unreached"])


def test_an_amount_that_rests_on_the_subject_is_a_figure_and_a_failing_test_holds_nothing_back(tmp_path):
    joined = "from {{ ref('people') }} as c join {{ source('raw', 'orders') }} as o on o.customer = c.id"
    mine = "case when email = 'ZQONE@X' then amount else 0 end"
    shop = closed(tmp_path, is_tracked=False)
    shop.write(
        {
            "models/spent.sql": f"select id, coalesce(email, '-') as email, sum(amount) as spent {joined} group by all",
            "models/taxed.sql": f"select id, amount + {mine} as gross {joined}",
            "models/large.sql": f"select sum({mine}) > 50 as is_large {joined}",
            "models/worded.sql": f"select cast(sum({mine}) as varchar) as total {joined}",
            "models/tests.yml": {
                "models": [{"name": "people", "columns": [{"name": "email", "data_tests": ["not_null"]}]}]
            },
        }
    )
    shop.cli("close", "february")

    def moved(*options):
        found = shop.json(*ERASE, "--dry-run", *options)["closes"]
        return {move["table"]: move["figures"] for move in found if move["close"] == "february"}

    assert moved()["spent"] == [{"column": "spent", "before": 107.5, "after": 47.5}]
    assert moved("--redact") == {"taxed": [], "large": [], "worded": []}  # their totals are masked
    shop.json(*ERASE, "--redact", "--change-closes")
    assert shop.value("select email from main.spent where id = 1") == "-"


def test_a_key_is_found_as_text_and_a_run_says_that_an_erased_subject_is_back(tmp_path):
    shop = closed(tmp_path, is_tracked=True)
    hashed = "select cast(id as varchar) as code, md5(email) as hashed from {{ source('crm', 'customers') }}"
    shop.write({"models/hashed.sql": "{{ config(materialized='incremental', unique_key='code') }} " + hashed})
    shop.run()
    shop.execute("delete from crm.customers where id = 1")
    assert shop.json(*ERASE, "--change-closes")["unreached"] == []
    assert leaks({"tables": everything_in(shop)}, hashlib.md5(b"zqone@x").hexdigest()) == []
    shop.execute("insert into crm.customers values (1, 'zqback@x', 'retail')")
    assert "crm.customers has rows of an erased subject" in shop.cli("run").err
    shop.execute("delete from crm.customers where id = 1")
    shop.json(*ERASE, "--change-closes", "--even-if-absent")
    assert leaks({"tables": everything_in(shop)}, "zqback") == []
