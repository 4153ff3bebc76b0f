"""dbt keeps a list of relations, and takes a view off it with what the view reads. Ours must agree with the server."""

import os
import random

import pytest

from tests.sampling import sample
from tests.support import Folder, contract

pytestmark = pytest.mark.postgres

SEEDS = range(int(os.environ.get("VIEW_SEEDS", 6)))
SOURCE = "{{ source('till', 'sales') }}"
KINDS = {
    "view": "materialized='view'",
    "inline": "materialized='table', unique_key='id', meta={'breadcrumbs': {'capsule_storage': 'inline'}}",
    "shared": "materialized='table', unique_key='id'",
}


def model(kind, sql):
    return f"{{{{ config({KINDS[kind]}) }}}} {sql}"


def sources(columns):
    return {"sources": [{"name": "till", "tables": [contract("sales", dict.fromkeys(columns, "integer"), ["id"])]}]}


@pytest.fixture
def folder(postgres, tmp_path):
    settings = {"settle_seconds": 0, "capsule_storage": "shared"}
    files = {"breadcrumbs.yml": settings, "models/sources.yml": sources(["id", "v", "w"])}
    folder = Folder.new(tmp_path, files, postgres.new_database())
    folder.deliver("till.sales", "2025-01-01", "id,v,w\n1,1,5\n2,2,6\n")
    return folder


def test_the_views_over_a_table_that_we_rebuild_are_known_to_dbt_as_they_are(folder):
    def write(column):
        known = "{{ (load_relation(ref('same')) is not none) | lower }}"
        models = {
            "base": model("shared", f"select id, v as {column} from {SOURCE}"),
            "fitting": model("view", f"select id, '{column}' as name from {{{{ ref('base') }}}}"),
            "unfitting": model("view", f"select {column} from {{{{ ref('base') }}}}"),
            "stored": model("view" if column == "a" else "inline", f"select id, {column} from {{{{ ref('base') }}}}"),
            "same": model("view", "select id from {{ ref('base') }}"),
            "asking": model("inline", f"select id, {known} as found from {{{{ ref('base') }}}}"),
        }
        folder.write({f"models/{name}.sql": sql for name, sql in models.items()})

    write("a")
    folder.run()
    write("b")
    folder.run()
    assert folder.rows("select distinct name, found from fitting join asking using (id)") == [("b", True)]
    assert folder.value("select sum(b) from unfitting") == folder.value("select sum(b) from stored") == 3


def test_a_view_that_goes_with_a_sources_column_is_built_again(folder):
    folder.write({"models/shown.sql": model("view", f"select id, w from {SOURCE}")})
    folder.run()
    folder.write({"models/shown.sql": model("view", f"select id, v from {SOURCE}")})
    folder.write({"models/sources.yml": sources(["id", "v"])})
    folder.dbt("build")
    assert folder.value("select sum(v) from shown") == 3


class Graph:
    """Each model adds a number of its own to the sum of its parents' values."""

    def __init__(self, pick):
        self.pick, self.rows, self.models = pick, {1: 1, 2: 2}, {}
        for name in "abcdef":
            self.models[name] = {"kind": self.kind(), "parents": self.parents(name), "adds": 0, "column": "v"}

    def kind(self):
        return self.pick.choice(["view", *KINDS])

    def parents(self, name):
        earlier = [None, *(other for other in self.models if other < name)][-3:]
        return self.pick.sample(earlier, min(len(earlier), self.pick.choice((1, 2))))

    def edit(self):
        name = self.pick.choice(list(self.models))
        edits = {"kind": self.kind(), "parents": self.parents(name), "adds": self.pick.randrange(99)}
        edits["column"] = f"v{self.pick.randrange(99)}"
        self.models[name].update([self.pick.choice(list(edits.items()))])

    def files(self):
        for name, one in self.models.items():
            reads = [
                (f"{{{{ ref('{p}') }}}}", self.models[p]["column"]) if p else (SOURCE, "v") for p in one["parents"]
            ]
            value = " + ".join(f"t{n}.{column}" for n, (_, column) in enumerate(reads))
            joined = f"{reads[0][0]} as t0" + "".join(f" join {table} as t1 using (id)" for table, _ in reads[1:])
            sql = f"select id, {value} + {one['adds']} as {one['column']} from {joined}"
            yield f"models/{name}.sql", model(one["kind"], sql)

    def value(self, name, key):
        if name is None:
            return self.rows[key]
        return self.models[name]["adds"] + sum(self.value(parent, key) for parent in self.models[name]["parents"])


@pytest.mark.parametrize("seed", sample(SEEDS, 6))
def test_generated_edits_of_views_and_tables(folder, seed):
    graph = Graph(pick := random.Random(seed))
    for day in range(2, 7):
        folder.write(dict(graph.files()))
        if day > 2 and pick.random() < 0.4:
            folder.dbt("build", *pick.choice([(), ("--select", f"+{pick.choice('abcdef')}")]))
        folder.run()
        for name, one in graph.models.items():
            expected = [(key, graph.value(name, key)) for key in graph.rows]
            assert folder.rows(f"select id, {one['column']} from {name} order by id") == expected, (day, graph.models)
        for _ in range(3):
            graph.edit()
        if pick.random() < 0.5:
            graph.rows[1] = day
            folder.deliver("till.sales", f"2025-01-0{day}", f"id,v,w\n1,{day},5\n2,2,6\n")
