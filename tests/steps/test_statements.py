import duckdb
import pytest

from breadcrumbs.sql.steps.replace_tables import replace_tables
from breadcrumbs.sql.steps.statements import read_statements
from breadcrumbs.sql.text import Relation


@pytest.mark.parametrize(
    ("sql", "kind", "reads", "targets"),
    [
        ("select * from a join s.b using (id)", "query", {"a", "b"}, set()),
        ("with a as (select * from b) select * from a", "query", {"b"}, set()),
        ("with a as (select * from a) select * from a", "query", {"a"}, set()),
        ("insert into a select * from b where id not in (select id from c)", "write", {"b", "c"}, {"a"}),
        ("delete from a using b where a.id = b.id", "write", {"b"}, {"a"}),
        ("alter table a rename to b", "write", set(), {"a", "b"}),
        ("copy a to 'a.csv'", "write", {"a"}, set()),
        ("set timezone = 'Asia/Tokyo'", "setting", set(), set()),
        ("create macro twice(x) as x * 2", "setting", set(), set()),
        ("grant select on a to b", "upkeep", set(), set()),
        ("call refresh_everything()", "unknown", set(), set()),
        ("select 'not closed", "unknown", set(), set()),
    ],
)
def test_a_statement_says_what_it_reads_and_writes(sql, kind, reads, targets):
    [statement] = read_statements(sql, "duckdb")
    assert statement.kind == kind
    assert {name.relation.name for name in statement.reads} == reads
    assert {name.relation.name for name in statement.targets} == targets


def test_a_semicolon_in_text_or_a_comment_ends_nothing():
    sql = "select ';' from a -- ; drop table a\n; select random() from read_csv('b.csv')"
    assert [(found.outside, found.volatile) for found in read_statements(sql, "duckdb")] == [
        (None, False),
        ("read_csv()", True),
    ]


@pytest.mark.parametrize(
    "sql",
    [
        "select * from s.t",
        "from s.t",
        "select s.t.id, t.* from s.t",
        "select 's.t' as text, x.* from s.t x",
        "select * from s.t a natural join s.t b",
        "insert into s.t values (2); select * from s.t",
    ],
)
def test_a_moved_table_with_a_hidden_column_gives_what_the_plain_one_gives(sql):
    plain, ours = duckdb.connect(), duckdb.connect()
    plain.execute("create schema s; create table s.t as select 1 as id")
    ours.execute("create schema kept; create table kept.t as select 1 as id, 'x' as trace")

    def moved(_):
        return Relation("kept", "t")

    replaced = replace_tables(sql, "duckdb", moved, lambda *_: ["id"], locate_target=moved)
    assert ours.execute(replaced).fetchall() == plain.execute(sql).fetchall()
