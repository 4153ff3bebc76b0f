"""What a model's config and a contract's filter mean for the graph and the gate."""

import pytest

from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.errors import UsageError
from breadcrumbs.lineage.assemble import assemble, read_compiled_manifest
from breadcrumbs.lineage.blast import blast
from breadcrumbs.lineage.gate import check_change
from breadcrumbs.lineage.graph import Graph
from breadcrumbs.lineage.tables import TableGraph

READER = {"breadcrumbs": {"consumers": [{"name": "Tax manager"}]}}


def graph(alias="totals", terms=None, **config):
    def entry(name, kind):
        return {"unique_id": name, "name": name, "resource_type": kind, "schema": "raw", "database": None}

    columns = {name: {"name": name, "data_type": "int"} for name in ("id", "amount", "is_test")}
    source = entry("sales", "source") | {"identifier": "sales", "source_name": "raw", "columns": columns}
    source["meta"] = {"breadcrumbs": {"key": ["id"], **(terms or {})}}
    model = entry("totals", "model") | {"alias": alias, "depends_on": {"nodes": ["sales"]}}
    model["config"] = {"materialized": "table", **config}
    manifest = Manifest({"sources": {"sales": source}, "nodes": {"totals": model}})
    return assemble(TableGraph(manifest, "duckdb", {"totals": "select id, amount from raw.sales"}, {}))


def kinds(before, after):
    return [change.kind for change in check_change(before, after).changes]


@pytest.mark.parametrize("moved", [{"alias": "sums"}, {"schema": "finance"}, {"materialized": "ephemeral"}])
def test_moving_a_table_breaks_only_whoever_reads_it_by_name(moved):
    assert kinds(graph(), graph(**moved)) == ["changed"]
    verdict = check_change(graph(meta=READER), graph(meta=READER, **moved))
    assert not verdict.passed and verdict.changes[0].unapproved == ["Tax manager"]


@pytest.mark.parametrize(
    ("config", "found"),
    [
        ({"materialized": "incremental"}, ["changed"]),
        ({"post-hook": [{"sql": "delete from {{ this }} where amount < 0"}]}, ["changed"]),
        ({"materialized": "view", "tags": ["finance"]}, []),
    ],
)
def test_a_config_counts_where_it_decides_rows(config, found):
    assert kinds(graph(), graph(**config)) == found


def test_a_graph_that_was_stored_without_the_config_shows_no_change_in_it():
    now = graph()
    earlier = Graph((vertex._replace(stored_as="", settings="") for vertex in now.vertices.values()), now.links)
    assert kinds(earlier, now) == []


def test_a_column_in_a_contracts_filter_reaches_what_reads_the_others():
    def reached(terms):
        return {at.id for at in blast(graph(terms=terms), ["raw.sales.is_test"]).impacted}

    assert "totals.amount" in reached({"filter": "IS_TEST = 0"}) - reached({})


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"nodes": []}', '{"nodes": {"model.a": {}}, "sources": {}}'])
def test_a_file_that_is_no_manifest_is_refused(tmp_path, text):
    (path := tmp_path / "manifest.json").write_text(text)
    with pytest.raises(UsageError, match="is not a dbt manifest"):
        read_compiled_manifest(path)


@pytest.mark.parametrize("config", [{"on_schema_change": "sync_all_columns"}, {"a_packages_own_setting": False}])
def test_a_setting_counts_unless_it_is_known_to_change_no_row(config):
    assert kinds(graph(), graph(**config)) == ["changed"]
    assert kinds(graph(), graph(grants={"select": ["finance"]}, on_schema_change="ignore")) == []


def test_a_contracts_terms_count_where_they_decide_rows():
    assert kinds(graph(), graph(terms={"filter": "is_test = 0"})) == ["changed"]
    assert kinds(graph(), graph(terms={"expected": "daily"})) == []
