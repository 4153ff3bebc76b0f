"""There is one writer at a time, also behind a real PgBouncer, and after the lock's connection is lost."""

from contextlib import ExitStack, closing, contextmanager

import psycopg
import pytest

from breadcrumbs.conformance.suite import run_suite
from breadcrumbs.engines import Native, connect, sole_builder
from breadcrumbs.engines.postgres.connection import log_in
from breadcrumbs.errors import BusyError, EngineError
from breadcrumbs.sql.text import Column, Relation
from tests.history.support import make_project
from tests.servers import wait_for
from tests.support import Folder, contract

pytestmark = pytest.mark.postgres

NOTES = Relation("public", "notes"), [Column("note", "varchar")]
END_THE_LOCK = (
    "select pg_terminate_backend(pid, 5000) from pg_locks where locktype = 'advisory' and mode = 'ExclusiveLock' "
    "and database = (select oid from pg_database where datname = current_database()) limit 1"
)


@pytest.fixture
def direct(postgres):
    return postgres.new_database()


@pytest.fixture
def pooled(direct, pgbouncer):
    return direct | {"port": pgbouncer}


@pytest.fixture(params=["direct", "pooled"])
def target(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def machines(target, tmp_path):
    return [make_project(tmp_path / name, target) for name in ("here", "there")]


def ask(target, sql):
    """As any other client would."""
    with closing(log_in(target)) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def building_at_once(project):
    with connect(project, patience=0) as warehouse, warehouse.turns.sole_builder(project.target):
        yield


def test_a_second_writer_or_builder_waits_for_the_first(machines):
    here, there = machines
    with sole_builder(here), pytest.raises(BusyError), building_at_once(there):
        pass
    with connect(here) as first, connect(there, patience=0) as second:
        with first.turns.sole_writer(), pytest.raises(BusyError), second.turns.sole_writer():
            pass
        with second.turns.sole_writer(), building_at_once(there):
            pass


@pytest.mark.parametrize("read_only", [False, True])
def test_a_poolers_other_clients_get_nothing_of_our_session(pooled, tmp_path, read_only):
    state = (
        "select current_setting('enable_nestloop'), count(*) from pg_class where relnamespace = pg_my_temp_schema() "
        "union all select 'locks', count(*) from pg_locks where pid = pg_backend_pid() and locktype = 'advisory'"
    )
    with connect(make_project(tmp_path, pooled), read_only=read_only) as ours, ours.turns.sole_writer():
        rows = ours.scratch("select 1 as n")
        with pytest.raises(EngineError, match="division by zero"):
            ours.run("select 1 / 0")
        with closing(log_in(pooled)) as other, other.transaction():  # which would take the session, if it were free
            assert other.execute(state).fetchall() == [("on", 0), ("locks", 0)]
            assert ours.value(f"select n from {rows}") == 1 and ours.first_column("show enable_nestloop") == ["off"]
        [process] = ours.first_column("select pg_backend_pid()")
    with closing(log_in(pooled)) as first, closing(log_in(pooled)) as second, first.transaction(), second.transaction():
        assert process in [one.execute("select pg_backend_pid()").fetchone()[0] for one in (first, second)]
        assert [one.execute(state).fetchall() for one in (first, second)] == [[("on", 0), ("locks", 0)]] * 2


def test_a_commit_that_fails_behind_a_pooler_leaves_us_the_session(pooled, tmp_path):
    with connect(make_project(tmp_path, pooled)) as ours:
        ours.run("create temporary table t (n int unique deferrable initially deferred)")
        with pytest.raises(EngineError, match="duplicate key"):
            ours.run("insert into t values (1), (1)")
        assert ours.value("select count(*) from t") == 0


def test_the_servers_idle_timeouts_do_not_end_the_lock(machines, direct):
    here, there = machines
    for name in ("idle_session_timeout", "idle_in_transaction_session_timeout"):
        ask(direct, f"alter database {direct['dbname']} set {name} = '1s'")
    with sole_builder(here), closing(log_in(direct)) as idler:
        idling = f"select pid from pg_stat_activity where pid = {idler.info.backend_pid}"
        wait_for(lambda: not ask(direct, idling), "the server to end a younger idle connection")
        with pytest.raises(BusyError), building_at_once(there):
            pass


def test_a_build_that_lost_its_lock_commits_nothing_more(machines, direct):
    here, there = machines
    with sole_builder(here), connect(here) as warehouse:
        warehouse.create_table(*NOTES)
        warehouse.append(*NOTES, [{"note": "in turn"}])
        with pytest.raises(BusyError, match="lost its turn"), warehouse.transaction():
            warehouse.execute("delete from notes")
            ask(direct, END_THE_LOCK)
        writes = (
            lambda: warehouse.append(*NOTES, [{"note": "too late"}]),
            lambda: warehouse.replace_table(NOTES[0], Native("select 'too late' as note")),
            lambda: warehouse.execute("drop table notes"),
        )
        with building_at_once(there):
            for write in writes:
                with pytest.raises(BusyError, match="lost its turn"):
                    write()
    assert ask(direct, "table notes") == [("in turn",)]


def test_the_next_build_waits_for_a_transaction_that_began_in_turn(machines, direct):
    here, there = machines
    with sole_builder(here), connect(here) as warehouse:
        with closing(log_in(direct)) as dbts, dbts.transaction():
            warehouse.turns.require_turn(dbts.execute(warehouse.turns.turn_query).fetchone())
            ask(direct, END_THE_LOCK)
            with pytest.raises(BusyError), building_at_once(there):
                pass
        with building_at_once(there):
            pass


def test_a_connection_that_outlives_a_finished_build_still_writes(direct, tmp_path):
    project, build = make_project(tmp_path, direct), ExitStack()
    build.enter_context(sole_builder(project))
    with connect(project) as warehouse:
        build.close()
        warehouse.create_table(*NOTES)
    assert ask(direct, "table notes") == []


@pytest.mark.parametrize("command", ["run", "dbt"])
def test_dbt_stops_writing_once_the_lock_is_lost(direct, tmp_path, command):
    hook = f'{{{{ config(materialized="table", pre_hook="{END_THE_LOCK}" if var("cut", false) else "") }}}}'
    files = {"breadcrumbs.yml": {}, "models/total.sql": f"{hook} select 1 as n"}
    folder = Folder.new(tmp_path, files, direct)
    folder.run()
    folder.write({"breadcrumbs.yml": {"vars": {"cut": True}}, "models/total.sql": f"{hook} select 2 as n"})
    if command == "run":
        said = folder.cli("run", expect=1)
        printed = said.out + said.err
    else:
        printed = folder.dbt("run", "--vars", "{cut: true}", expect=2)
    assert "lost its turn" in printed and "Traceback" not in printed
    assert folder.rows("select n from total") == [(1,)]


def test_a_project_loads_builds_patches_and_explains_behind_a_pooler(pooled, tmp_path):
    sales = contract("sales", {"id": "integer", "v": "integer"}, ["id"])
    files = {
        "breadcrumbs.yml": {"settle_seconds": 0, "capsule_storage": "shared"},
        "models/sources.yml": {"sources": [{"name": "till", "tables": [sales]}]},
        "models/sold.sql": "{{ config(materialized='table', unique_key='id') }} "
        "select id, v from {{ source('till', 'sales') }}",
        "models/total.sql": "select sum(v) as v from {{ ref('sold') }}",
    }
    folder = Folder.new(tmp_path, files, pooled)
    folder.deliver("till.sales", "2025-01-01", "id,v\n1,1\n2,2\n")
    folder.run()
    folder.deliver("till.sales", "2025-01-02", "id,v\n1,5\n2,2\n")
    assert folder.run()["sold"] == "patched"
    assert folder.value("select v from total") == 7
    assert folder.json("explain", "total", "v")["source_cells"]["count"] == 2


@pytest.mark.soak
def test_the_conformance_suite_passes_behind_a_pooler(pooled, tmp_path):
    outcomes = run_suite(make_project(tmp_path, pooled), "")
    assert outcomes and [outcome for outcome in outcomes if not outcome["passed"]] == []


def test_the_profile_is_read_as_dbt_reads_it(postgres, direct, tmp_path, monkeypatch):
    role = f"role_{direct['dbname']}"
    postgres.as_admin(f"create role {role}", f"grant {role} to team")
    monkeypatch.setenv("PGOPTIONS", "-c timezone=America/Lima")  # which dbt replaces, to set the path
    target = direct | {"role": role.upper(), "search_path": "a, b", "keepalives_idle": 77}
    with connect(make_project(tmp_path, target), read_only=True) as warehouse:
        [row] = warehouse.run(
            "select current_user, current_setting('search_path') as a, current_setting('timezone') as b"
        )
        assert list(row.values()) == [role, "a, b", "Asia/Tokyo"]
        assert warehouse.connection.info.get_parameters()["keepalives_idle"] == "77"


@pytest.mark.parametrize(("settings", "attempts"), [({"retries": 0}, 1), ({}, 2), ({"retries": 2}, 3)])
def test_a_login_is_tried_as_often_as_the_profile_says(direct, monkeypatch, settings, attempts):
    tried, connect_ = [], psycopg.connect
    monkeypatch.setattr(psycopg, "connect", lambda **given: tried.append(1) or connect_(**given))
    with pytest.raises(EngineError, match="does not exist"):
        log_in(direct | {"dbname": "absent"} | settings)
    assert len(tried) == attempts
