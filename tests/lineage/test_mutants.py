"""Where an edit to a query changes its result in DuckDB, `check-change` reports a change."""

import json
import random
import re
from collections.abc import Iterator

import duckdb
import pytest

from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.lineage.assemble import assemble
from breadcrumbs.lineage.gate import check_change, report
from breadcrumbs.lineage.graph import Graph
from breadcrumbs.lineage.tables import TableGraph
from tests.tracing.bench import Bench, bag, cases

CASES = cases()
TOKEN = re.compile(r"""'(?:[^']|'')*'|"[^"]*"|\w+|<>|[<>]=|\S""")
ALIKE = [
    "left right full inner semi anti",
    "union intersect except",
    "sum min max count avg",
    "and or",
    "= <> < <= > >=",
    "+ - * /",
    "rows range groups",
    "preceding following",
    "first last",
    "desc asc",
    "rollup cube",
    "any all",
    "lag lead",
    "where qualify having",
    "limit offset",
    "0 1 2 3",
]
INSERTED = ("desc", "nulls first", "distinct", "all", "not", "by name", "ignore nulls", "percent", "natural", "asof")


@pytest.fixture(scope="module")
def bench():
    return Bench()


def graph_of(bench, sql):
    def entry(name, kind):
        names = {"unique_id": name, "name": name, "alias": name, "identifier": name, "source_name": "s"}
        return {**names, "resource_type": kind, "schema": "main", "database": None}

    tables = {table.name: table.columns for table in bench.tables.values()}
    model = entry("m", "model") | {"config": {"materialized": "table"}, "depends_on": {"nodes": list(tables)}}
    manifest = Manifest({"sources": {name: entry(name, "source") for name in tables}, "nodes": {"m": model}})
    graph = TableGraph(manifest, "duckdb", {"m": sql}, tables)
    # The fixtures name their tables without a schema.
    graph.table_at = lambda relation: next((t for t in graph.tables.values() if t.relation.name == relation.name), None)
    return assemble(graph)


def mutants(sql) -> Iterator[str]:
    """Each token dropped, replaced by one of its kind or another name in the query, or given a modifier."""
    tokens = list(TOKEN.finditer(sql))
    names = {token[0] for token in tokens if re.fullmatch(r"\w+|'.*'", token[0])}
    for token in tokens:
        others = [word for words in map(str.split, ALIKE) if token[0] in words for word in words]
        others += [token[0].upper(), token[0].replace(" ", "  ")] if token[0].startswith("'") else []
        others += sorted(names) if token[0] in names else []
        for other in dict.fromkeys(["", *others, *(f"{token[0]} {word}" for word in INSERTED)]):
            if other != token[0]:
                yield sql[: token.start()] + other + sql[token.end() :]


def result(bench, sql):
    """Names, types and rows, or None if the engine refuses the query. Only a closing `order by` fixes an order."""
    try:
        found = bench.bare.execute(sql)
        columns, rows = [(name, str(kind)) for name, kind, *_ in found.description], found.fetchall()
    except duckdb.Error:
        return None
    return columns, repr(rows) if re.search(r"order by [^()]*$", sql) else bag(rows)


def unreported(bench, sql, edits):
    """The edits that change the result and that the gate passes over, and how many change it."""
    before, graph = result(bench, sql), graph_of(bench, sql)
    assert not graph.vertices["m"].note or "pivot" in graph.vertices["m"].note
    differing = [edit for edit in edits if result(bench, edit) not in (None, before)]
    return [edit for edit in differing if not check_change(graph, graph_of(bench, edit)).changes], len(differing)


@pytest.mark.parametrize("share", [0.015, pytest.param(0.3, marks=pytest.mark.soak)])
def test_a_mutant_with_another_result_is_reported(bench, share):
    chance, missed, tried = random.Random(1), [], 0
    for sql in CASES.values():
        found, count = unreported(bench, sql, [edit for edit in mutants(sql) if chance.random() < share])
        missed, tried = missed + found, tried + count
    assert missed == [] and tried > 1000 * share


JOINED = "from customer c left join {} k on k.code = c.country"
EDITS = [
    ("select id from orders order by amount {} limit 1", "desc", "asc"),
    ("select id from orders order by amount nulls {} limit 1", "first", "last"),
    ("select distinct on (status) id from orders order by id {}", "desc", ""),
    ("select list(id) as ids from (select id from orders order by id {})", "desc", ""),
    ("select {}.id from customer a join customer b on a.id + 1 = b.id", "a", "b"),
    ("with t as (from customer) select {}.id from t a, t b, t d where a.id < b.id and b.id < d.id", "b", "d"),
    ("select (select max({}.qty + b.id) from orders b) as n from orders a", "a", "b"),
    ("select {}.n from (select count(*) as n from web) a, (select count(*) as n from shop) b", "a", "b"),
    ("select {} as x from (select count(*) as n from web group by k) group by n having n > 1", "n", "count(*)"),
    ("select sum(qty) over () as n, rank() over () as r from orders {} qty > 1", "where", "qualify"),
    ("select {} as x " + JOINED.format("(select code, 1 as one from country)"), "one", "1"),
    ("select {} as x from (select k, 7 as s from web) group by rollup (k, s)", "s", "7"),
    ("select a from (values {}) t(a)", "(1, 2), (3, 4)", "(1, 2, 3, 4)"),
    ("select {} from web", "k, v", "v, k"),
    ("select '{}' as x from web using sample 100%", "a b", "a  b"),
    ("select k from web -- x{}where k = 1\nusing sample 100%", "\n", " "),
]


@pytest.mark.parametrize(("template", "one", "other"), EDITS)
def test_an_edit_that_leaves_the_same_expressions_is_reported(bench, template, one, other):
    before, after = template.format(one), template.format(other)
    assert result(bench, before) != result(bench, after)
    assert check_change(graph_of(bench, before), graph_of(bench, after)).changes


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("select id from orders order by qty asc nulls last limit 1", "select id from orders order by qty limit 1"),
        (
            "select a.id, b.name from customer a left join customer b on a.id < b.id",
            "with t as (select id, name from customer) select x.id, y.name from t x left join t y on x.id < y.id",
        ),
        ("select k from web using sample 1", "select k -- one\n  from web using sample 1"),
    ],
)
def test_another_way_of_writing_it_is_no_change(bench, before, after):
    assert check_change(graph_of(bench, before), graph_of(bench, after)).changes == []


def test_a_graph_of_format_1_shows_what_it_can_and_says_that_this_is_not_all(bench):
    sql = "select id from orders order by amount desc limit 1"
    stored = json.loads(graph_of(bench, sql).to_text())
    older = Graph.from_text(json.dumps({**stored, "vertices": [vertex[:9] for vertex in stored["vertices"]]}))
    verdict = check_change(older, graph_of(bench, sql))
    assert (verdict.passed, verdict.complete, verdict.changes) == (True, False, [])
    assert "earlier release" in report(verdict)
    assert check_change(older, graph_of(bench, sql.replace("1", "2"))).changes
