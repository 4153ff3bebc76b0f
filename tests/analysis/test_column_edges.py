"""Column edges: the cases that other tools get wrong, and soundness by execution."""

import pytest

from breadcrumbs.sql.analysis.column_edges import Edge, column_edges
from breadcrumbs.sql.text import quote
from tests.tracing.bench import Bench, bag, cases
from tests.tracing.generate import generate

QUERIES = {**cases(), **{f"generated.{seed}": generate(seed) for seed in range(20)}}
del QUERIES["groups.pivot_on_data"]  # other data gives it other columns; it is volatile for that reason


def direct(bench, sql, column):
    edges = column_edges(bench.parse(sql)).columns[column]
    return {f"{edge.table}.{edge.column}" for edge in edges if edge.type == "DIRECT"}


@pytest.mark.parametrize(
    ("sql", "column", "expected"),
    [
        ("select * from web union all select v, k, tag from shop", "k", {"web.k", "shop.v"}),
        ("select * from web union all by name select v, k, tag from shop", "k", {"web.k", "shop.k"}),
        ("select k from web except select v from shop", "k", {"web.k"}),
        ("select addr.post from (select {'city': name, 'post': id} as addr from customer)", "post", {"customer.id"}),
        ("select s.a from (select list({'a': k, 'b': v}) as l from web), unnest(l) t(s)", "a", {"web.k"}),
        ("select k from web full join shop using (k)", "k", {"web.k", "shop.k"}),
        ("select k from web left join shop using (k)", "k", {"web.k"}),
        ("select amount - qty as net, net * 2 as twice from orders", "twice", {"orders.amount", "orders.qty"}),
        ("select amount - id as qty, qty * 2 as twice from orders", "twice", {"orders.qty"}),
        ("select (select name from orders where customer_id = 2) as n from customer", "n", {"customer.name"}),
        ("select * from web pivot (sum(v) for tag in ('a', 'b'))", "a", {"web.v"}),
        ("select * from web unpivot (val for col in (k, v))", "val", {"web.k", "web.v"}),
        ("select case when active then name end as n from customer", "n", {"customer.name"}),
    ],
)
def test_direct_inputs(bench, sql, column, expected):
    assert direct(bench, sql, column) == expected


def test_edges_are_typed(bench):
    edges = column_edges(
        bench.parse("""select c.name, sum(amount * 2) filter (where qty > 1) as total, upper(c.name) as loud,
            rank() over (order by min(day)) as r from orders o left join customer c on c.id = o.customer_id
            where c.active group by c.name order by max(status) limit 3""")
    )
    typed = {name: {(edge.column, edge.subtype) for edge in found} for name, found in edges.columns.items()}
    assert typed == {
        "name": {("name", "IDENTITY")},
        "total": {("amount", "AGGREGATION"), ("qty", "CONDITIONAL")},
        "loud": {("name", "TRANSFORMATION")},
        "r": {("day", "WINDOW")},
    }
    assert {(edge.column, edge.subtype) for edge in edges.rows} == {
        *(("id", "JOIN"), ("customer_id", "JOIN"), ("active", "FILTER"), ("name", "GROUP_BY"), ("status", "SORT"))
    }
    assert Edge("customer", "active", "INDIRECT", "FILTER") in edges.of("TOTAL")
    assert "email" not in edges.reads("customer")


def test_a_table_read_for_no_column_is_still_an_input(bench):
    edges = column_edges(bench.parse("with unused as (from shop) select count(*) as n from web"))
    assert (edges.tables, edges.reads("web"), edges.complete) == ({"web"}, frozenset(), True)


def test_an_ordering_matters_to_what_sees_it(bench):
    ordered = "(select k from web order by v)"
    assert column_edges(bench.parse(f"select list(k) as ks from {ordered}")).reads("web") == {"k", "v"}
    assert column_edges(bench.parse(f"select sum(k) as ks from {ordered}")).reads("web") == {"k"}


def test_opaque_sql_widens_to_whole_tables(bench):
    edges = column_edges(bench.parse("select k from web using sample 1"))
    assert not edges.complete
    assert "sample" in edges.place
    assert {edge.column for edge in edges.of("k")} >= {"k", "v", "tag"}


@pytest.fixture(scope="module")
def scratch():
    return Bench()


@pytest.mark.parametrize("name", QUERIES)
def test_changing_a_column_changes_nothing_outside_its_edges(scratch, name):
    sql, db = QUERIES[name], scratch.bare
    query = scratch.parse(sql)
    edges, before = column_edges(query), db.execute(sql).fetchall()
    for table in query.inputs:
        for column in table.columns:
            reached = [any(edge[:2] == (table.name, column.name) for edge in edges.of(out)) for out in query.columns]
            relation, changed = quote(table.name), quote(column.name)
            shifted = f"(select {changed} from {relation} as o where o.rowid = ({relation}.rowid + 2) % 4)"
            for value in () if all(reached) else ("null", shifted):
                db.execute(f"begin; update {relation} set {changed} = {value}")
                try:
                    after = db.execute(sql).fetchall()
                finally:
                    db.execute("rollback")
                kept = [
                    bag([v for v, hit in zip(row, reached, strict=True) if not hit] for row in rows)
                    for rows in (before, after)
                ]
                assert kept[0] == kept[1], f"{table.name}.{column.name}"
    assert edges.complete
