"""Replacing a relation shows nobody more than before, and a policy never makes an answer partial."""

import pytest

from benchmarks.postgres_server import PASSWORD
from breadcrumbs.errors import EngineError
from breadcrumbs.sqltext import Relation
from tests.history.support import make_project
from tests.questions.studio import Studio

pytestmark = pytest.mark.postgres

TABLE = Relation("public", "t")
ROWS = "select * from (values (1, 'open'), (2, 'secret')) as v (n, kind)"
POLICY = "alter table {0} enable row level security; create policy few on {0} using ({1})"


@pytest.fixture
def project(postgres, tmp_path):
    return make_project(tmp_path / "owner", postgres.new_database())


@pytest.fixture
def warehouse(project):
    with project.warehouse() as warehouse:
        warehouse.replace_table(TABLE, ROWS)
        yield warehouse


@pytest.fixture
def reader(postgres, project, tmp_path):
    name = f"reader_{project.connection['dbname']}"
    postgres.as_admin(f"create role {name} login password '{PASSWORD}'")
    return make_project(tmp_path / "reader", project.connection | {"user": name})


def seen_by(reader, relation):
    with reader.warehouse(read_only=True) as warehouse:
        return warehouse.first_column(f"select n from {relation} order by n")


def test_a_policy_outlives_its_table_or_else_the_grants_go_too(warehouse, reader, caplog):
    warehouse.run("grant select on t to public;" + POLICY.format("t", "kind = 'open'"))
    warehouse.replace_table(TABLE, ROWS)
    assert seen_by(reader, "t") == [1]
    warehouse.replace_table(TABLE, "select n from t")
    with pytest.raises(EngineError, match="permission denied"):
        seen_by(reader, "t")
    assert "create policy few" in caplog.text


def test_default_privileges_do_not_bring_back_a_reader(warehouse, reader):
    warehouse.run("create view v as select * from t; alter default privileges grant select on tables to public")
    warehouse.replace_table(TABLE, ROWS)
    for relation in "tv":
        with pytest.raises(EngineError, match="permission denied"):
            seen_by(reader, relation)


def test_a_view_comes_back_with_its_triggers_and_rules(warehouse):
    warehouse.run(
        "create view v as select * from t; create rule kept as on delete to v do instead nothing; "
        "create function ignored() returns trigger language plpgsql as 'begin return null; end'; "
        "create trigger guard instead of insert on v for each row execute function ignored()"
    )
    warehouse.replace_table(TABLE, ROWS)
    warehouse.run("delete from v; insert into v values (3)")
    assert warehouse.first_column("select n from v order by n") == [1, 2]


def test_an_explanation_fails_where_a_policy_would_hide_its_rows(postgres, project, warehouse, reader):
    shop = Studio(project, warehouse)
    shop.store_capsules("inline")
    shop.source("pay", {"id": "integer", "n": "integer"}, ["id"])
    shop.model("paid", "select id, n from {pay}")
    shop.model("most", "select count(*) > 0 as has from {paid}")
    shop.load("pay", 1, "id,n\n1,10\n2,20")
    shop.run()
    postgres.as_admin(f"grant pg_read_all_data to {reader.connection['user']}")
    warehouse.run(POLICY.format("now.paid", "id = 1"))
    reader.manifest = project.manifest
    with reader.warehouse(read_only=True) as theirs, pytest.raises(EngineError, match="row-level security"):
        print(Studio(reader, theirs).explain("most", "has"))
    # The role that builds must go on reading a source as dbt reads it.
    warehouse.run(POLICY.format("t", "n = 1") + "; alter table t force row level security")
    assert seen_by(project, "t") == [1]
