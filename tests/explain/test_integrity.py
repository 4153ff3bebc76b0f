"""An explanation is not complete where a table behind it was changed by hand, or a model read beyond its SQL."""

import pytest

from breadcrumbs.audit.close import table_entry
from breadcrumbs.engines.duckdb import catalog
from breadcrumbs.explain import Cell, open_explanation, open_workspace
from breadcrumbs.rows.recorded import Integrity, noted_as_sealed
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.shared_capsules import find_shared
from breadcrumbs.state.ledger.closes import Close
from breadcrumbs.util import clock
from tests.history.support import make_project
from tests.runs.workshop import Workshop


@pytest.fixture
def shop(tmp_path):
    project = make_project(tmp_path / "project")
    with project.warehouse() as warehouse:
        shop = Workshop(project, warehouse)
        shop.source("pay", {"id": "integer", "team": "string", "pay": "integer"}, ["id"])
        shop.load("pay", 1, "id,team,pay\n1,a,10\n2,a,20\n3,b,40")
        shop.model("timed", "select *, now() as seen from {pay}", "view")
        shop.model("base", "select * from {timed}")
        shop.model("teams", "select team, sum(pay) as total, avg(pay) as mean from {base} group by 1")
        shop.model("shown", "select team, max(total) as total from {teams} group by 1", "view")
        shop.run(schema="then")
        yield shop


def gaps(shop):
    with open_explanation(shop.project, shop.warehouse, Cell("shown", "total", "team = 'a'", schema="then")) as opened:
        answer = opened.answer()
        assert answer["complete"] == opened.cells()["complete"] == (not answer["gaps"])
    return {gap["model"]: gap["reason"] for gap in answer["gaps"]}


def test_a_table_that_was_changed_by_hand_is_a_gap(shop):
    for table, change in (
        ("base", "update {} set pay = 41 where id = 3"),
        ("base", "delete from {} where id = 3"),
        ("base", "insert into {0} select * from {0} where id = 3"),
        ("teams", "update {} set mean = mean + 0.001 where team = 'b'"),
    ):
        assert gaps(shop) == {}
        shop.warehouse.execute(f'create or replace table saved as from "then".{table}')
        shop.warehouse.execute(change.format(f'"then".{table}'))
        assert table in gaps(shop)
        shop.warehouse.execute(f'create or replace table "then".{table} as from saved')


def test_what_a_model_read_beyond_its_sql_is_a_gap(shop):
    builds = Builds.read(shop.warehouse)
    base = builds.records["then.base"]
    for change, named in (
        ({"jinja_reads": ("then.src__pay",)}, "its Jinja read src.pay"),
        ({"other_reads": ("then.src__pay",)}, "read src.pay"),
        ({"volatile": "its Jinja reads the clock"}, "the clock"),
    ):
        builds.add(base.but(**change))
        builds.save(shop.warehouse)
        assert named in gaps(shop)["base"]


def test_tables_are_hashed_again_only_if_something_may_have_changed_them(tmp_path, monkeypatch):
    monkeypatch.setattr(catalog, "COARSEST_FILE_TIME", 0)
    project, copy = make_project(tmp_path / "project"), tmp_path / "copy.parquet"
    with project.warehouse() as warehouse:
        shop = Workshop(project, warehouse)
        shop.store_capsules("shared")
        shop.source("pay", {"id": "integer", "pay": "integer"}, ["id"])
        shop.load("pay", 1, "id,pay\n1,10\n2,20")
        shop.model("base", "select * from {pay}")
        record = shop.run()["base"]
        stored = find_shared(warehouse, record.relation)

    def check():
        """Gives the fault, and whether the rows were read."""
        with project.warehouse(read_only=True) as warehouse:
            workspace, sent, run = open_workspace(project, warehouse), [], warehouse.run
            warehouse.run = lambda sql: (sent.append(sql), run(sql))[1]
            return Integrity(workspace, workspace.builds(), None).fault(record), "hash(" in "".join(sent)

    def execute(sql):
        with project.warehouse() as warehouse:
            warehouse.execute(sql)

    assert [check(), check()] == [(None, True), (None, False)]
    execute(f"copy (from now.base) to '{copy}'; update {stored.rows} set pay = pay + 1")
    assert check()[0]
    execute(f"create or replace view now.base as from '{copy}' where exists (from {stored.rows}, {stored.capsules})")
    assert [check(), check()] == [(None, True), (None, True)]  # that file may change by itself


def test_sql_that_cannot_be_run_as_dbt_ran_it_is_a_gap(shop, monkeypatch):
    monkeypatch.setattr(shop.warehouse.settings, "reads_sql_as_dbt", lambda: False)
    assert "another time zone" in gaps(shop)["shown"]


@pytest.fixture(params=["duckdb", pytest.param("postgres", marks=pytest.mark.postgres)])
def rates(request, tmp_path):
    target = [request.getfixturevalue("postgres").new_database()] if request.param == "postgres" else []
    project = make_project(tmp_path / "project", *target)
    with project.warehouse() as warehouse:
        shop = Workshop(project, warehouse)
        shop.source("pay", {"id": "integer", "team": "string", "pay": "integer"}, ["id"])
        shop.load("pay", 1, "id,team,pay\n" + "\n".join(f"{n},a,{n}" for n in range(1, 9)))
        shop.model("base", "select *, cast(0 as float8) as rate from {pay}")
        yield shop, shop.run(schema="shut")["base"]


def fault(shop, record, entry=None):
    workspace = open_workspace(shop.project, shop.warehouse)
    close = entry and Close("shut", "sealed", "shut", shop.cut, "", "", "", clock.now(), [], {}, [entry], [])
    return Integrity(workspace, workspace.builds(), close).fault(record)


def test_two_rows_that_swapped_a_value_are_noticed(rates):
    shop, record = rates
    assert fault(shop, record) is None
    for other in range(2, 9):
        swap = f"update shut.base set pay = {other + 1} - pay where id in (1, {other})"
        shop.warehouse.execute(swap)
        assert fault(shop, record)
        shop.warehouse.execute(swap)


def test_the_folder_that_sealed_a_table_does_not_compute_its_checksum_again(rates, monkeypatch):
    shop, record = rates
    entry = noted_as_sealed(shop.warehouse, shop.project.work_dir, record, table_entry)
    sent, run = [], shop.warehouse.run
    monkeypatch.setattr(shop.warehouse, "run", lambda sql: (sent.append(sql.lower()), run(sql))[1])
    assert fault(shop, record, entry) is None and "sha256(" not in "".join(sent)
    assert fault(shop, record, entry | {"checksum": "sha256:0"}) and "sha256(" in "".join(sent)
    assert fault(shop, record, entry | {"fault": "was changed"})


@pytest.mark.parametrize(
    "edit",
    [
        "update shut.base set pay = 3 - pay where id < 3",
        "update shut.base set team = null where id = 1",
        "alter table shut.base alter rate type float8 using cast('-0.0' as float8)",
        "update shut.base set trace = null where id = 1",
        {
            "duckdb": "update shut.base set trace = struct_update(trace, ops := ['other']) where id = 1",
            "postgres": "update shut.base set trace.ops = array['other'] where id = 1",
        },
        "alter table shut.base alter pay type bigint",
        "alter table shut.base rename pay to paid",
        "alter table shut.base add column more integer",
        "drop table shut.base",
    ],
)
def test_any_edit_after_sealing_is_noticed_by_the_first_question(rates, edit):
    shop, record = rates
    entry = noted_as_sealed(shop.warehouse, shop.project.work_dir, record, table_entry)
    shop.warehouse.run(edit if isinstance(edit, str) else edit[shop.warehouse.dialect])
    assert fault(shop, record, entry)
