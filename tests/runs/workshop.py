"""The real planner, tracer and patcher, with no dbt."""

import re
from collections import Counter

from breadcrumbs import deliveries
from breadcrumbs.conformance.sandbox import day
from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.declared.survey import Compiled, Survey
from breadcrumbs.runs.nodes.rebuild import Builder
from breadcrumbs.runs.nodes.storage import switch_storage
from breadcrumbs.runs.plan import make_plan
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.util.digests import hashed


class Workshop:
    def __init__(self, project, warehouse, prefix=""):
        """`prefix` starts the name of each schema, on a server that tests share."""
        self.project, self.warehouse, self.prefix = project, warehouse, prefix
        self.data = {"nodes": {}, "sources": {}, "macros": {}}
        self.cut = day(999)
        project.survey = Survey(start_settings="")
        self.store_capsules("inline")

    def source(self, name, columns, key, **terms):
        self.data["sources"][name] = {
            "unique_id": name,
            "resource_type": "source",
            "source_name": "src",
            "name": name,
            "identifier": name,
            "schema": f"{self.prefix}src",
            "database": None,
            "columns": {column: {"data_type": kind} for column, kind in columns.items()},
            "meta": {"breadcrumbs": {"key": key, "max_deleted": 1, "allow_empty_key": True, **terms}},
        }
        self.project.manifest = Manifest(self.data)

    def observed(self, name):
        """Declares a source without a contract, and gives its table's name."""
        self.source(name, {}, [])
        self.data["sources"][name]["meta"] = {}
        self.project.manifest = Manifest(self.data)
        return f"{self.prefix}src.{name}"

    def model(self, name, sql, materialized="table", key=None, **options):
        """`{other}` in the SQL is a reference."""
        self.data["nodes"][name] = {
            "unique_id": name,
            "resource_type": "model",
            "name": name,
            "alias": name,
            "schema": f"{self.prefix}now",
            "database": None,
            "raw_code": sql,
            "language": "sql",
            "depends_on": {"nodes": re.findall(r"\{(\w+)\}", sql)},
            "config": {"materialized": materialized, "unique_key": key, "meta": {"breadcrumbs": options}},
        }
        self.project.manifest = Manifest(self.data)
        names = {key: self.warehouse.name(node.relation) for key, node in self.project.manifest.nodes.items()}
        self.project.survey.compiled[name] = Compiled(hashed(self.project.key, sql.format(**names)).forms)

    def store_capsules(self, storage):
        self.project.settings = self.project.settings.model_copy(update={"capsule_storage": storage})

    def load(self, name, number, text):
        path = self.project.work_dir / "file.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        deliveries.deliver(self.project, f"src.{name}", path, day(number) if isinstance(number, int) else number)
        [delivery] = deliveries.load_pending(self.project, self.warehouse, f"src.{name}", "load")
        return delivery

    def plan(self):
        found = make_plan(Session(self.project, self.warehouse, Request(cut=self.cut), writes=False))
        return {name: decision.action for name, decision in found.decisions.items()}

    def run(self, schema=None, only=None, stop_in=None):
        """Each model's record. `stop_in` is a model after whose materialization the process is taken to die."""
        request = Request(cut=self.cut, scoped=schema is None, schema=schema)
        session = Session(self.project, self.warehouse, request)
        builder = Builder(session)
        switch_storage(session, () if schema else self.project.manifest.built)
        for node in self.project.manifest.built:
            if only is not None and node.name not in only:
                continue
            names = {key: self.warehouse.name(session.relation(n)) for key, n in self.project.manifest.nodes.items()}
            work = builder.begin(node, node.entry["raw_code"].format(**names))
            if not work.record.finished:
                self.materialize(builder, work)
            if node.name == stop_in:
                return None
            if not work.record.finished:
                builder.finish(work)
            session.save()
        session.settle_all()
        return {node.name: session.record(node) for node in self.project.manifest.built}

    def materialize(self, builder, work):
        builder.materialize(work)

    def actions(self, **options):
        return {name: record.action for name, record in self.run(**options).items()}

    def bag(self, sql):
        return Counter(repr(tuple(row.values())) for row in self.warehouse.query(sql))
