"""A connection that remembers answers gives those that one which does not would give."""

import random

import pytest

from breadcrumbs.errors import EngineError
from breadcrumbs.sql.text import Column, Relation
from tests.support import Folder

NAMES = [Relation(schema, name) for schema in ("books", "sales") for name in ("runs", "pins", "other")]
COLUMNS = [Column("n", "integer")]


def answers(warehouse):
    views = {view.label for view in warehouse.dependents.views()}
    return views, [
        (warehouse.exists(one), warehouse.names(one), warehouse.query_table(one, "order by n")) for one in NAMES
    ]


def failing(warehouse, name):
    with warehouse.transaction():
        warehouse.create_table(name, COLUMNS)
        warehouse.append(name, COLUMNS, [{"n": 7}])
        answers(warehouse)
        warehouse.execute("select from nowhere")


def scratch(warehouse, name):
    with warehouse.scratch_space():
        warehouse.scratch(f"select * from {name}")


STEPS = [
    lambda warehouse, name: warehouse.create_table(name, COLUMNS),
    lambda warehouse, name: warehouse.append(name, COLUMNS, [{"n": 1}]),
    lambda warehouse, name: warehouse.delete(name, "n = 1"),
    lambda warehouse, name: warehouse.replace_table(name, "select 2 as n"),
    lambda warehouse, name: warehouse.replace_view(name, "select 3 as n"),
    lambda warehouse, name: warehouse.replace_view(name, "select 4 as n, 5 as m"),
    lambda warehouse, name: warehouse.execute(f"drop table {name}"),
    lambda warehouse, name: warehouse.execute(f"drop view {name}"),
    lambda warehouse, name: warehouse.drop_schema(name.schema),
    failing,
    scratch,
]


@pytest.mark.parametrize("engine", ["duckdb", pytest.param("postgres", marks=pytest.mark.postgres)])
def test_after_any_statement(engine, request, tmp_path):
    target = request.getfixturevalue("postgres").new_database() if engine == "postgres" else None
    project, choose, refused = Folder.new(tmp_path, {}, target).project, random.Random(1).choice, 0
    with project.warehouse() as warehouse, project.warehouse() as oracle:
        warehouse.memory.is_on, warehouse.memory.schemas = True, ["books", "sales"]
        for _ in range(70):
            try:
                choose([*STEPS, *STEPS[:2]])(warehouse, choose(NAMES))
            except EngineError:
                refused += 1
            assert answers(warehouse) == answers(oracle)
    assert 0 < refused < 60


@pytest.mark.postgres
def test_what_another_loader_wrote_is_seen_once_the_writer_has_its_turn(postgres, tmp_path):
    project = Folder.new(tmp_path, {}, postgres.new_database()).project
    with project.warehouse() as warehouse, project.warehouse() as other:
        warehouse.memory.is_on, warehouse.memory.schemas = True, ["ledger"]
        for name in [Relation("ledger", "runs")] * 2:  # it makes the table, and then adds to it
            before = warehouse.query_table(name, "")
            other.create_table(name, COLUMNS)
            other.append(name, COLUMNS, [{"n": 1}])
            assert warehouse.query_table(name, "") == before
            with warehouse.turns.sole_writer():
                assert warehouse.query_table(name, "") == [*before, {"n": 1}]
