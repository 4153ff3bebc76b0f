"""Graphs made straight from SQL, without dbt."""

from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.declared.settings import DeclaredEdge, PythonAsset
from breadcrumbs.lineage import render
from breadcrumbs.lineage.assemble import assemble
from breadcrumbs.lineage.blast import blast, pii_blast
from breadcrumbs.lineage.gate import check_change
from breadcrumbs.lineage.graph import Graph, Link, Vertex
from breadcrumbs.lineage.tables import TableGraph


def graph_of(models, edges=(), python=None):
    def entry(name, kind, parents=()):
        names = {"unique_id": name, "name": name, "alias": name, "identifier": name, "source_name": "s"}
        return {**names, "resource_type": kind, "schema": "main", "database": None, "depends_on": {"nodes": parents}}

    columns = {"id": {}, "email": {"meta": {"pii": True}}, "active": {}, "<b>&|": {}}
    nodes = {
        name: entry(name, "model", [other for other in ("people", *models) if f"main.{other}" in sql])
        | {"config": {"materialized": "table"}}
        for name, sql in models.items()
    }
    manifest = Manifest({"sources": {"people": entry("people", "source") | {"columns": columns}}, "nodes": nodes})
    manifest = manifest.with_python_assets(
        {name: PythonAsset(function="f.py:f", **asset) for name, asset in (python or {}).items()}
    )
    declared = [DeclaredEdge(**{"from": source, "to": target}) for source, target in edges]
    return Graph.from_text(assemble(TableGraph(manifest, "duckdb", models, {}), declared).to_text())


def columns(found):
    return {at.id for at in found.impacted if at.type == "model_column"}


def test_a_filter_reaches_a_count_that_reads_no_column():
    graph = graph_of(
        {"kept": "select id from main.people where active", "counted": "select count(*) as n from main.kept"}
    )
    found = blast(graph, ["s.people.active"])
    assert columns(found) == {"kept.id", "counted.n"}
    assert found.impacted[-1].path == ("s.people.active", "kept", "counted.n")
    assert "s.people.active" in {at.id for at in blast(graph, ["counted.n"], upstream=True).impacted}
    assert "└─ counted.n" in render.tree(found)
    assert columns(blast(graph, ["s.people.email"])) == set()


def test_sql_that_cannot_be_followed_widens_and_says_where():
    graph = graph_of(
        {
            "exact": "select id from main.people",
            "looped": "with recursive r(n) as (select id from main.exact union select n + 1 from r) select n from r",
            "after": "select n from main.looped",
        }
    )
    found = blast(graph, ["s.people.id"])
    assert not found.complete and {place["id"] for place in found.widened} == {"looped", "after"}
    assert "INCOMPLETE: looped" in render.tree(found)
    assert blast(graph, ["s.people.email"]).complete


def test_a_pandas_asset_is_all_to_all_unless_it_declares_its_edges():
    python = {
        "out.declared": {"inputs": {"p": "copy"}, "columns": {"a": ["p.id"], "b": ["p.active"]}},
        "out.undeclared": {"inputs": {"p": "other"}},
    }
    graph = graph_of(
        {"copy": "select id, active from main.people", "other": "select email from main.people"}, python=python
    )
    assert columns(blast(graph, ["s.people.id"])) == {"copy.id", "declared.a"}
    assert [place["id"] for place in blast(graph, ["s.people.email"]).widened] == ["undeclared"]


def test_a_cycle_of_declared_edges_ends():
    graph = graph_of(
        {"copy": "select id, active from main.people"}, [("copy.id", "s.people.active"), ("copy.active", "s.people.id")]
    )
    for upstream in (False, True):
        assert columns(blast(graph, ["s.people.id"], upstream=upstream)) == {"copy.id", "copy.active"}


def test_a_derived_column_inherits_pii_and_a_filtered_one_is_reached_without_it():
    graph = graph_of(
        {"m": "select lower(email) as address, id from main.people", "n": "select id from main.m where address = 'x'"}
    )
    assert {at.id: at.pii for at in pii_blast(graph).impacted if at.type != "job"} == {
        "s.people.email": True,
        "m.address": True,
        "n.id": False,
    }


def test_a_refactor_that_changes_no_logic_is_no_change():
    before = graph_of({"m": "select id + 1 as next from main.people where active"})
    after = graph_of({"m": "WITH p AS (SELECT id AS i FROM main.people x WHERE x.active)\nSELECT i+1 AS next FROM p"})
    assert check_change(before, after).changes == []
    narrower = graph_of({"m": "select id + 1 as next from main.people where not active"})
    assert [(change.id, change.kind) for change in check_change(before, narrower).changes] == [("m", "changed")]


def test_a_report_without_consumers_still_stops_a_break():
    before, after = (graph_of({"m": f"select {names} from main.people"}) for names in ("id, active", "id"))
    report = Vertex("report:board", "report")
    before = Graph([*before.vertices.values(), report], [*before.links, Link("m.active", report.id, "direct identity")])
    verdict = check_change(before, Graph([*after.vertices.values(), report], after.links))
    assert not verdict.passed and verdict.changes[0].unapproved == ["report:board"]


def test_a_name_stays_text_in_markdown_and_mermaid():
    found = blast(graph_of({"m": 'select "<b>&|" from main.people'}), ["s.people.<b>&|"])
    assert "<b>" not in render.markdown(found) + render.mermaid(found)
