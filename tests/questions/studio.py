"""The workshop, with incremental models, `explain` and the auditor's questions."""

from breadcrumbs.explain import Cell, open_explanation, open_workspace
from breadcrumbs.questions.follow import follow
from breadcrumbs.questions.sides import find_side, schema_side
from breadcrumbs.questions.why_changed import why_changed
from breadcrumbs.questions.why_missing import why_missing
from breadcrumbs.sql.text import quote_all
from tests.runs.workshop import Workshop


class Studio(Workshop):
    def __init__(self, project, warehouse):
        super().__init__(project, warehouse)
        self.incrementals = {}

    @property
    def workspace(self):
        return open_workspace(self.project, self.warehouse, mask_pii=False)

    def side(self, schema, mask_pii=False):
        return schema_side(open_workspace(self.project, self.warehouse, mask_pii=mask_pii), schema)

    def incremental(self, name, sql, later="", key=None):
        """`later` is added to the SQL once the table exists, and may name it as `now.<name>`."""
        self.model(name, sql.replace("LATER", ""), "incremental", key)
        self.incrementals[name] = sql, later, key

    def materialize(self, builder, work):
        relation = work.record.relation
        if relation.name not in self.incrementals or not self.warehouse.exists(relation):
            builder.materialize(work)
            return
        self.warehouse.run(f"drop table if exists fresh; create temp table fresh as {work.sql}")
        if key := self.incrementals[relation.name][2]:
            self.warehouse.run(f"delete from {relation} where {key} in (select {key} from fresh)")
        names = quote_all(column.name for column in self.warehouse.query_columns("select * from fresh"))
        self.warehouse.run(f"insert into {relation} ({names}) select * from fresh")

    def run(self, schema=None, **options):
        for name, (sql, later, key) in self.incrementals.items():
            exists = not schema and self.warehouse.exists(self.project.manifest.nodes[name].relation)
            self.model(name, sql.replace("LATER", later if exists else ""), "incremental", key)
        return super().run(schema, **options)

    def why(self, model, column, where=None, since="then", until="current", mask_pii=False):
        workspace = open_workspace(self.project, self.warehouse, mask_pii=mask_pii)
        return why_changed(*(find_side(workspace, name) for name in (since, until)), model, column, where)

    def missing(self, model, where, schema=None, **options):
        return why_missing(self.side(schema, **options), model, where)

    def follow(self, dataset, where, schema=None, **options):
        return follow(self.side(schema, **options), dataset, where)

    def explain(self, model, column, where=None):
        with open_explanation(self.project, self.warehouse, Cell(model, column, where)) as explanation:
            more = {"context": explanation.cells("context", limit=100), "streamed": list(explanation.all_cells())}
            return explanation.answer(limit=100) | more
