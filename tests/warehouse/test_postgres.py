"""What a real server brings: other connections, other machines, crashes, and its own limits."""

import io
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.postgres_server import PASSWORD
from breadcrumbs.engines import sole_builder
from breadcrumbs.engines.postgres import connection
from breadcrumbs.engines.postgres.engine import PostgresWarehouse
from breadcrumbs.errors import BusyError, EngineError, UsageError
from breadcrumbs.state import history
from tests.history.loader import declared
from tests.history.support import make_project
from tests.history.test_pins import BUILD
from tests.runs.workshop import Workshop
from tests.support import ROOT, Folder

pytestmark = pytest.mark.postgres


@pytest.fixture
def target(postgres):
    return postgres.new_database()


@pytest.fixture
def project(target, tmp_path):
    return make_project(tmp_path / "here", target)


@pytest.fixture
def box(project):
    with project.warehouse() as warehouse:
        yield declared(project, warehouse)


def watched(project, warehouse, query):
    """Runs the query from another connection after each write. It fails if it has to wait."""
    seen, execute = [], warehouse.execute

    def then_read(sql):
        execute(sql)
        if sql.startswith(("insert", "delete")):
            with project.warehouse(read_only=True) as reader:
                reader.run("set lock_timeout = '2s'")
                seen.append(tuple(reader.first_column(query)))

    warehouse.execute = then_read
    return seen


def test_a_reader_waits_for_no_load_and_sees_none_of_it_until_it_is_whole(project, box):
    box.load(1, "k,v\na,1\nb,1")
    seen = watched(project, box.warehouse, f"select v from {box.contract.scd2} where valid_to is null order by k")
    box.declare(dict.fromkeys("kvw"), max_deleted=1).load(2, "k,v,w\na,2,x\nb,2,x")
    assert len(seen) > 2 and set(seen) == {("1", "1")}
    assert box.rows() == [("a", "2", "x"), ("b", "2", "x")]


@pytest.mark.parametrize("storage", ["inline", "shared"])
def test_a_reader_waits_for_no_patch_and_never_sees_half_of_one(project, storage):
    with project.warehouse() as warehouse:
        shop = Workshop(project, warehouse)
        shop.store_capsules(storage)
        shop.source("pay", {"id": "integer", "pay": "integer"}, ["id"])
        shop.model("paid", "select * from {pay}", key="id")
        shop.load("pay", 1, "id,pay\n1,10\n2,20")
        shop.run()
        shop.load("pay", 2, "id,pay\n1,11\n2,20")
        seen = watched(project, warehouse, "select pay from now.paid order by id")
        assert shop.actions() == {"paid": "patched"}
        assert len(seen) >= 2 and set(seen) == {(10, 20)}  # after the delete, and after the insert


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    "change, is_replaced",
    [
        ("create table fresh as select 2 as n; drop table t cascade; alter table fresh rename to v", True),
        ("truncate t; insert into t values (2)", True),
        ("create or replace view v as select n + 1 as n from t", True),
        ("update t set n = 2; create index on t (n); analyze t; create table other ()", False),
        ("begin; create or replace view v as select 2 as n; rollback", False),
    ],
)
def test_a_reader_gets_its_first_state_or_is_told_to_ask_again(project, box, change, is_replaced, streamed):
    box.warehouse.run("create table t as select 1 as n; create view v as table t")
    with project.warehouse(read_only=True) as reader:
        reader.run("create temporary table own (); drop table own")
        box.warehouse.run(change)

        def read():
            return [row[0] for row in reader.stream("table v")][1:] if streamed else reader.first_column("table v")

        if is_replaced:
            with pytest.raises(BusyError, match="Ask again"):
                read()
        else:
            assert read() == [1]


@pytest.mark.parametrize(
    ("rebuilds", "options", "printed"),
    [(3, ["--json"], '"n": 3'), (4, ["--json"], "Ask again"), (1, ["--csv"], "Ask again")],
)
def test_a_question_starts_over_when_its_table_is_rebuilt(project, box, monkeypatch, rebuilds, options, printed):
    box.warehouse.run("create table t as select 0 as n")
    numbers, begin = list(range(rebuilds, 0, -1)), PostgresWarehouse.begin

    def begin_and_be_overtaken(reader, how=""):
        begin(reader, how)
        reader.run("select 1")  # which takes the snapshot
        if numbers:
            box.warehouse.run(f"drop table t; create table t as select {numbers.pop()} as n")

    monkeypatch.setattr(PostgresWarehouse, "begin", begin_and_be_overtaken)
    said = Folder(project.dir).cli("sql", "table t", *options, expect=int(printed == "Ask again"))
    assert printed in said.out + said.err


def test_writers_on_two_machines_take_turns(project, target, box, tmp_path):
    there = make_project(tmp_path / "there", target)
    with box.warehouse.turns.sole_writer(), there.warehouse(patience=0) as other, pytest.raises(BusyError):
        declared(there, other).load(1, "k,v\na,1")

    def load(place, numbers):
        with place.warehouse() as warehouse:
            own = declared(place, warehouse)
            for number in numbers:
                own.deliver(number, f"k,v\na,{number}")
                own.load_pending()

    with ThreadPoolExecutor(2) as machines:
        list(machines.map(load, (project, there), ((2, 4, 6), (3, 5, 7))))
    assert [row[1] for row in box.timeline()] == list("1234567") and box.failed_checks() == []


def test_builds_on_two_machines_take_turns(project, target, tmp_path):
    def build():
        with sole_builder(make_project(tmp_path / "there", target)):
            order.append("there")

    order = []
    with ThreadPoolExecutor(1) as machine, sole_builder(project), project.warehouse() as warehouse:
        waiting = machine.submit(build)
        while not (
            waiting.done() or warehouse.run("select from pg_stat_activity where query ~ '^select pg_try_adv' offset 1")
        ):
            pass
        order.append("here")
    assert order == ["here", "there"]


@pytest.mark.parametrize("writes", [1, 3])
def test_a_killed_client_loses_nothing(project, box, writes):
    box.load(1, "k,v\na,1")
    box.deliver(2, "k,v\na,2")
    loader = [sys.executable, "-m", "tests.history.loader", project.dir, "--die-after-write", str(writes)]
    assert subprocess.run(loader, cwd=ROOT).returncode == -signal.SIGKILL
    assert box.rows() == [("a", "1")]
    assert [one.tag for one in box.load_pending()] == [box.tag(2)]
    assert (box.rows(), box.failed_checks()) == ([("a", "2")], [])


@pytest.mark.parametrize("restart", [False, True])
def test_a_lost_connection_or_a_crashed_server_loses_nothing(postgres, project, box, restart):
    box.load(1, "k,v\na,1")
    execute = box.warehouse.execute

    def then_cut(sql):
        execute(sql)
        if "__mentions" in sql.partition("(")[0] and restart:
            postgres.crash(), postgres.start()
        elif "__mentions" in sql.partition("(")[0]:
            postgres.as_admin(f"select pg_terminate_backend({box.warehouse.connection.info.backend_pid}, 5000)")

    box.warehouse.execute = then_cut
    with pytest.raises(EngineError):
        box.load(2, "k,v\na,2")
    with project.warehouse() as warehouse:
        again = declared(project, warehouse)
        assert again.rows() == [("a", "1")]
        assert [one.tag for one in again.load_pending()] == [box.tag(2)]
        assert (again.rows(), again.failed_checks()) == ([("a", "2")], [])


def test_a_record_with_a_nul_byte_is_quarantined(box):
    box.load(1, "k,v\na,1\nb,1")
    pq.write_table(pa.table({"k": ["a", "b"], "v": ["2", "x\0y"]}), file := io.BytesIO())
    assert box.load(2, file.getvalue(), "items.parquet").quarantined == 1
    assert box.rows() == [("a", "2"), ("b", "1")]
    [(_, [reason], record)] = box.quarantine()
    assert "NUL" in reason and record == "b,x\u2400y"


@pytest.mark.parametrize("text", ["1.005", "NaN", "Infinity", "1e-3", "123456789.00"])
def test_a_number_that_postgresql_would_take_and_change_is_quarantined(box, text):
    box.declare({"k": "string", "v": "decimal(10,2)"}, max_quarantined=1)
    assert box.load(1, f"k,v\na,{text}\nb,0.25").quarantined == 1


def wide(box, count, kind, value):
    """Loads a good record, and one with no key."""
    columns = {"k": "string", **{f"c{n}": kind for n in range(count - 1)}}
    values = ",".join([value] * (count - 1))
    return box.declare(columns, max_quarantined=1).load(1, f"{','.join(columns)}\na,{values}\n,{values}")


def test_a_contract_of_the_most_columns_loads(box):
    assert (wide(box, 400, "integer", "1").quarantined, [len(row) for row in box.rows()]) == (1, [400])


def test_a_wider_contract_is_refused(box):
    assert "401 columns, and this engine loads at most 400" in wide(box, 401, "integer", "1").reason


def test_a_row_over_a_page_says_so(box):
    with pytest.raises(EngineError, match="must fit a page"):
        wide(box, 400, "string", "x" * 22)


def test_a_name_that_would_be_cut_is_refused(box):
    box.table, box.dataset = "n" * 55, f"src.{'n' * 55}"
    with pytest.raises(UsageError, match="63 bytes"):
        box.declare().load(1, "k,v\na,1")
    assert box.warehouse.names(box.contract.relation) == set()


def test_a_view_over_a_source_outlives_a_change_of_its_columns_with_its_grants(box):
    box.load(1, "k,v\na,1")
    history.pin(box.warehouse, box.contract, box.load(2, "k,v\na,2").date, box.position, BUILD)
    box.warehouse.run(f"create view mine as select v from {box.contract.relation}; grant select on mine to public")
    box.warehouse.run(f"grant select on {box.contract.relation} to public; comment on view mine is 'Mine'")
    date = box.declare(dict.fromkeys("kwv")).load(3, "k,w,v\na,x,3").date
    history.pin(box.warehouse, box.contract, date, box.position, BUILD)
    allowed = (f"has_table_privilege('public', '{name}', 'select')" for name in ("mine", box.contract.relation))
    [found] = box.warehouse.run(f"select v, obj_description('mine'::regclass), {' and '.join(allowed)} from mine")
    assert list(found.values()) == ["3", "Mine", True]


def test_an_older_server_is_named(project, monkeypatch):
    monkeypatch.setattr(connection, "OLDEST", 99)
    with pytest.raises(UsageError, match=r"is PostgreSQL \d+, and .* needs 99"), project.warehouse():
        pass


@pytest.mark.parametrize(
    "change", [{"password": f"{PASSWORD}!"}, {"user": "nobody"}, {"sslmode": "none"}, {"dbname": "x"}]
)
def test_a_failed_login_does_not_show_the_password(target, tmp_path, change):
    with pytest.raises(EngineError) as failure, make_project(tmp_path, target | change).warehouse():
        pass
    assert PASSWORD not in str(failure.getrepr(style="native"))
