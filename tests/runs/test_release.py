"""What a release opens, what it hands to dbt, and what it tells. The tests follow one another."""

import signal
from collections import Counter
from contextlib import closing

import duckdb
import pytest

from breadcrumbs.engines.duckdb import engine
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.runs import decide, release
from breadcrumbs.runs.events import Opened, Outcome, Pinned, Recorded
from breadcrumbs.runs.request import Request
from tests.support import Folder, contract

COLUMNS = {"id": "integer", "v": "integer", "w": "integer", "spare": "integer"}
SALES = "{{ source('erp', 'sales') }}"
KEYED = "{{ config(unique_key='id') }} "
FILES = {
    "breadcrumbs.yml": {
        "settle_seconds": 0,
        "python_assets": {"main.doubled": {"function": "double.py:double", "inputs": {"rows": "apart"}}},
    },
    "double.py": "def double(rows):\n    assert rows.w.max() < 9, 'nine'\n    return rows.assign(w=rows.w * 2)\n",
    "models/base.sql": KEYED + f"select id, v from {SALES}",
    "models/hooked.sql": "{{ config(post_hook='analyze {{ this }}') }} " + KEYED + "select * from {{ ref('base') }}",
    "models/after.sql": KEYED + "select id, v + 1 as v from {{ ref('hooked') }}",
    "models/beside.sql": KEYED + "select id, v - 1 as v from {{ ref('base') }}",
    "models/apart.sql": KEYED + f"select id, w from {SALES}",
    "models/growing.sql": "{{ config(materialized='incremental', unique_key='id') }} select * from {{ ref('apart') }}",
    "models/last.sql": "select sum(w) as w from {{ source('frames', 'doubled') }}",
    "models/sources.yml": {
        "sources": [
            {"name": "erp", "tables": [contract("sales", COLUMNS, ["id"]), contract("other", COLUMNS, ["id"])]},
            {"name": "frames", "schema": "main", "tables": [{"name": "doubled"}]},
        ]
    },
}


class Team(Folder):
    day = 0

    def send(self, v, w, spare=0):
        self.day += 1
        self.deliver("erp.sales", f"2025-01-{self.day:02}", f"id,v,w,spare\n1,1,1,0\n2,{v},{w},{spare}\n")

    def release(self):
        """Gives each model's action, and the names of those that dbt took up."""
        self.outcome = release.bring_up_to_date(self.project, Request())
        by_dbt = {key.rpartition(".")[2] for key in self.outcome.results if key.startswith("model.")}
        return {model["name"]: model["action"] for model in self.outcome.models}, by_dbt


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = Team.new(tmp_path_factory.mktemp("team"), FILES, models={"+materialized": "table"})
    folder.deliver("erp.other", "2025-01-01", "id,v,w,spare\n1,1,1,1\n")
    folder.send(2, 2)
    assert set(folder.release()[0].values()) == {"rebuilt"} and folder.value("select w from last") == 6
    return folder


def test_a_release_that_skips_everything_opens_the_warehouse_once_and_decides_once(team, monkeypatch):
    team.send(2, 2, spare=1)
    calls = Counter()

    def count(owner, name, label):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **named: (calls.update([label(*a)]), original(*a, **named))[1])

    count(engine, "connect", lambda *_: "opened")
    count(decide.Decider, "decide", lambda _, node, *rest: node.name)
    count(engine.DuckDBWarehouse, "exists", lambda _, table: ("looked for", table.name))  # as each real read does
    actions, by_dbt = team.release()
    assert set(actions.values()) == {"skipped"} and not by_dbt
    assert calls["opened"] == 1 and {calls[name] for name in actions} == {1}
    assert calls["looked for", "erasures"] == 1


def test_a_hook_sends_to_dbt_only_its_model_and_what_follows(team):
    team.send(3, 2)
    actions, by_dbt = team.release()
    assert by_dbt == {"hooked", "after"}
    assert [actions[name] for name in ("base", "beside", "hooked", "after")] == [*["patched"] * 2, "rebuilt", "patched"]
    assert team.rows("select a.v, b.v from after as a join beside as b using (id) order by id") == [(2, 0), (4, 2)]


def test_an_incremental_model_takes_to_dbt_the_parent_whose_changed_rows_it_is_checked_by(team):
    team.send(3, 4)
    actions, by_dbt = team.release()
    assert by_dbt == {"apart", "growing"} and actions["doubled"] == "rebuilt"
    assert team.value("select w from last") == 10


def test_a_pandas_asset_that_fails_holds_back_only_what_follows_it(team):
    team.send(5, 9)
    actions, _ = team.release()
    assert {name for name, action in actions.items() if action == "failed"} == {"doubled", "last"}
    assert team.outcome.error == "doubled: AssertionError in double.py, line 2: nine"
    assert team.value("select max(v) from after") == 6 and team.value("select w from last") == 10


def test_closing_the_events_stops_the_build_and_the_next_release_does_the_rest(team):
    team.send(7, 4)
    with closing(release.release(team.project, Request())) as events:
        assert [type(next(events)), type(next(events))] == [Opened, Pinned]
        next(one for one in events if isinstance(one, Recorded) and "base" in [r.name for r in one.records])
    assert (team.value("select max(v) from base"), team.value("select max(v) from beside")) == (7, 4)
    *_, last = release.release(team.project, Request())
    assert isinstance(last, Outcome) and not last.errors and team.value("select max(v) from beside") == 6


@pytest.mark.parametrize("statement", ['insert into "ledger"."builds"', "commit"])
def test_a_patch_that_is_interrupted_before_it_commits_is_not_recorded(team, monkeypatch, statement):
    before, send, is_patching = team.value("select max(v) from base"), engine.DuckDBWarehouse.run, []

    def interrupted(warehouse, sql):
        if sql.startswith("delete from") and "rows__base" in sql:
            is_patching.append(True)
        if is_patching and sql.startswith(statement):
            is_patching.clear()
            if statement == "commit":
                send(warehouse, "rollback")
            raise KeyboardInterrupt
        return send(warehouse, sql)

    team.send(before + 10, 4)
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(engine.DuckDBWarehouse, "run", interrupted)
        team.release()
    assert team.value("select max(v) from base") == before
    assert team.release()[0]["base"] == "patched" and team.value("select max(v) from base") == before + 10


def test_what_was_loaded_is_told_though_the_plan_fails(team, monkeypatch):
    def refuse(*_):
        raise BreadcrumbsError("no plan")

    monkeypatch.setattr(release, "make_plan", refuse)
    team.send(8, 4)
    team.release()
    assert ([one.status for one in team.outcome.deliveries], team.outcome.error) == (["loaded"], "no plan")
    with pytest.raises(BreadcrumbsError, match="no plan"):
        team.release()


def test_a_signal_during_a_query_is_an_interruption_and_not_an_engines_error():
    # DuckDB looks for signals between pieces of work that the calling thread does itself.
    connection = duckdb.connect(config={"threads": 1})
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        with connection, pytest.raises(KeyboardInterrupt):
            engine.DuckDBWarehouse(connection).run("select max(hash(range)) from range(10000000000)")
    finally:
        signal.signal(signal.SIGALRM, before)
