"""Replacing a relation shows nobody more than before, and a policy never makes an answer partial."""

import subprocess

import pytest

from benchmarks.postgres_server import PASSWORD
from breadcrumbs.engines import Native
from breadcrumbs.errors import BreadcrumbsError, EngineError
from breadcrumbs.sql.text import Relation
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
        warehouse.replace_table(TABLE, Native(ROWS))
        yield warehouse


@pytest.fixture
def reader(postgres, project, tmp_path):
    name = f"reader_{project.connection['dbname']}"
    postgres.as_admin(f"create role {name} login password '{PASSWORD}'")
    return make_project(tmp_path / "reader", project.connection | {"user": name})


def seen_by(reader, relation):
    with reader.warehouse(read_only=True) as warehouse:
        return warehouse.first_column(f"select n from {relation} order by n")


def test_a_policy_outlives_its_table_or_else_the_table_stays(warehouse, reader):
    warehouse.run("grant select on t to public;" + POLICY.format("t", "kind = 'open'"))
    warehouse.replace_table(TABLE, Native(ROWS))
    assert seen_by(reader, "t") == [1]
    with pytest.raises(EngineError, match=r"not replaced.*create policy few"):
        warehouse.replace_table(TABLE, Native("select n from t"))
    assert seen_by(reader, "t") == [1]


def test_forced_security_and_another_tables_policy_outlive_the_table(warehouse, project):
    warehouse.run(f"create view v as table t; create table other as {ROWS}")
    for table, test in (("t", "kind = 'open'"), ("other", "n in (select n from v)")):
        warehouse.run(f"{POLICY.format(table, test)}; alter table {table} force row level security")
    warehouse.replace_table(TABLE, Native(ROWS))
    assert seen_by(project, "t") == seen_by(project, "other") == [1]


def test_all_that_hangs_on_a_table_outlives_it(warehouse, project):
    warehouse.run(
        "alter table t add primary key (n), add check (n > 0), alter kind set not null, alter kind set default 'x', "
        "replica identity full; create unique index kinds on t (lower(kind)); comment on table t is 'Mine'; "
        "comment on column t.n is 'Its key'; create table child (n int references t); insert into child values (2); "
        "create table kinds_known (kind text primary key); insert into kinds_known select kind from t; "
        "alter table t add foreign key (kind) references kinds_known; create view v as select kind from t group by n; "
        "create function ignored() returns trigger language plpgsql as 'begin return null; end'; "
        "create trigger guard before insert on t for each row execute function ignored(); "
        "alter table t disable trigger guard; create rule kept as on delete to t do instead nothing; "
        "create publication feed for table t (n) where (n > 1)"
    )

    def dumped():
        place = "host={host} port={port} dbname={dbname} user=admin".format(**project.connection)
        lines = subprocess.check_output(["pg_dump", "--schema-only", place], text=True).splitlines()
        return [line for line in lines if "restrict" not in line]  # a random key

    before = dumped()
    warehouse.replace_table(TABLE, Native(ROWS))
    assert dumped() == before
    with pytest.raises(EngineError, match=r"not replaced.*t_pkey"):
        warehouse.replace_table(TABLE, Native(f"{ROWS} union all {ROWS}"))
    assert dumped() == before and warehouse.dependents.foreign_keys(Relation("public", "child")) == 1
    warehouse.replace_table(TABLE, Native(f"{ROWS} where n = 1"))
    assert warehouse.dependents.foreign_keys(Relation("public", "child")) == 0
    with pytest.raises(EngineError, match="violates foreign key"):
        warehouse.run("insert into child values (3)")


@pytest.mark.parametrize(
    ("made", "named"),
    [
        ("create function total() returns bigint return (select sum(n) from t)", r"function total\(\)"),
        ("create view v as table t; create table log (old v)", "column old of table log"),
        ("create table heir () inherits (t)", "table heir"),
    ],
)
def test_what_cannot_be_made_again_refuses_by_name(warehouse, made, named):
    warehouse.run(made)
    with pytest.raises(EngineError, match=f"would drop the {named}"):
        warehouse.replace_table(TABLE, Native(f"{ROWS} where false"))
    assert warehouse.value("select count(*) from t") == 2


@pytest.mark.parametrize("query", ["select n from t where n = 1", "select kind from t"])
def test_a_view_keeps_its_options(warehouse, query):
    warehouse.run("create view v with (security_barrier) as select n from t")
    warehouse.replace_view(Relation("public", "v"), Native(query))
    assert warehouse.first_column("select reloptions from pg_class where relname = 'v'") == [["security_barrier=true"]]


def test_default_privileges_do_not_bring_back_a_reader(warehouse, reader):
    warehouse.run("create view v as select * from t; alter default privileges grant select on tables to public")
    warehouse.replace_table(TABLE, Native(ROWS))
    for relation in "tv":
        with pytest.raises(EngineError, match="permission denied"):
            seen_by(reader, relation)


def test_a_view_comes_back_with_its_triggers_and_rules(warehouse):
    warehouse.run(
        "create view v as select * from t; create rule kept as on delete to v do instead nothing; "
        "create function ignored() returns trigger language plpgsql as 'begin return null; end'; "
        "create trigger guard instead of insert on v for each row execute function ignored()"
    )
    warehouse.replace_table(TABLE, Native(ROWS))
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


@pytest.mark.parametrize("table", ["pay__versions", "ledger.notes"])
def test_history_that_its_writer_sees_in_part_is_refused(project, table):
    with project.warehouse() as warehouse:
        warehouse.run(f"create schema if not exists ledger; create table {table} as {ROWS}")
        warehouse.run(f"{POLICY.format(table, 'n = 1')}; alter table {table} force row level security")
        for read_only in (False, True):
            with (
                pytest.raises(BreadcrumbsError, match=f"hides rows of .*{table}"),
                project.warehouse(read_only=read_only),
            ):
                pass
        warehouse.run(f"create policy builder on {table} to current_user using (true)")
        assert seen_by(project, table) == [1, 2]
        warehouse.run(f"create policy fewer on {table} as restrictive using (n = 1)")
        assert [relation.name for relation in warehouse.dependents.partly_hidden()] == [table.split(".")[-1]]
