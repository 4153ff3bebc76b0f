"""Adds the capsule to a model's SQL, from what the ledger says of its inputs."""

import dataclasses
from typing import TYPE_CHECKING

from breadcrumbs.declared.options import METRIC_VIEW, ModelOptions
from breadcrumbs.declared.settings import Meaning
from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.capsule import CAPSULE_TYPE, TRACE, Build, Route, constant_capsule, datasets_of, opaque_route
from breadcrumbs.sql.text import Column, literal, quote, quote_all
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.measure import routes_taken
from breadcrumbs.state.ledger.builds import BUILDS, Record

if TYPE_CHECKING:
    from breadcrumbs.sql.tracing import Traced


@dataclasses.dataclass(frozen=True)
class Stamper:
    """Rewrites a model's SQL so that each row gets its capsule."""

    warehouse: Warehouse
    builds: Builds
    build: Build
    meaning: Meaning  # the project's

    def stamp(self, record: Record, options: ModelOptions) -> "tuple[Traced, Record]":
        """The SQL to run in place of `record.sql`, and the record with what the SQL's steps say."""
        from breadcrumbs.sql.steps import plain_sql
        from breadcrumbs.sql.tracing import Provenance, Traced, trace

        query = self.builds.query(record)
        if options.trace is not True:
            entry = "opaque:traced by hand" if options.trace else "opaque:not traced"
            sql = record.sql if options.trace or record.materialized == METRIC_VIEW else plain_sql(query)
            past = None if options.trace else (self.route_past(record, entry),)
            return Traced(sql or "", past, query.opaque), record.but(routes=past, opaque=query.opaque)
        inputs = {}
        for read in self.builds.inputs(record):
            # A view outlives this run, and its inputs may gain other routes.
            stored = read.capsule is not None
            certain = read.contract or not stored or (read.certain and not record.is_view)
            # SQL that is not followed lists the steps of all its inputs' rows.
            routes = routes_taken(self.warehouse, read) if query.opaque else read.routes
            tags, routes = ((), ()) if read.key in record.earlier_reads else (self.builds.tags(read), routes)
            inputs[read.name] = Provenance(tags, routes, stored, read.capsule or TRACE, certain)
        if record.keeps_history:
            # Were an incremental model's own rows an input, its routes would grow at each run.
            inputs[record.name] = Provenance((), (Route((), ()),), stored=False, certain=True)
        traced = trace(
            query,
            inputs,
            self.build,
            # What its Jinja read went into every row.
            meaning="consulted" if record.jinja_reads else options.src_set or self.meaning,
            also_read=[read.name for read in self.builds.inputs(record.but(inputs=record.jinja_reads))],
            live_tags=self._live_tags(record) if record.is_view else None,
            column=options.trace_column,
            rollup=options.rollup,
        )
        routes = None if record.keeps_history else traced.routes
        certain = routes is not None and all(given.certain for given in inputs.values())
        return traced, record.but(routes=routes, certain=certain, opaque=traced.opaque)

    def route_past(self, record: Record, entry: str) -> Route:
        """The one route of a step that is not followed."""
        routes = [route for read in self.builds.inputs(record) for route in routes_taken(self.warehouse, read)]
        return Route(opaque_route(routes, entry).ops, datasets_of(record.verified_for))

    def stamp_stored_rows(self, record: Record, route: Route) -> None:
        """Gives a capsule to the rows that something other than the model's SQL wrote."""
        warehouse, relation, trace = self.warehouse, record.relation, quote(record.capsule or TRACE)
        capsule = constant_capsule(record.verified_for, route, self.build)
        stored = [column.name for column in warehouse.columns(relation) or ()]
        if record.capsule not in stored:
            warehouse.add_computed_column(relation, Column(record.capsule or TRACE, CAPSULE_TYPE), capsule)
        elif warehouse.query(f"select 1 from {relation} where {trace} is null limit 1"):
            warehouse.execute(f"update {relation} set {trace} = {capsule} where {trace} is null")

    def stamp_other_reads(self, record: Record) -> str:
        """Gives the rows one opaque step for what a hook or materialization read, and returns that step's text."""
        others = ", ".join(read.name for read in self.builds.inputs(record.but(inputs=record.other_reads)))
        opaque = f"a hook or materialization that reads {others}"
        self._stamp_again(record, self.route_past(record, f"opaque:{opaque}"))
        return opaque

    def _stamp_again(self, record: Record, route: Route) -> None:
        """Replaces the capsule of the rows that this run wrote, where the engine can."""
        warehouse, relation, trace = self.warehouse, record.relation, quote(record.capsule or TRACE)
        capsule = constant_capsule(record.verified_for, route, self.build)
        if record.capsule not in [column.name for column in warehouse.describe(relation)]:
            self.stamp_stored_rows(record, route)
        elif warehouse.patching.can_change_rows(relation):
            written = f"({trace}).build.run_id = {literal(self.build.run_id)}" if record.keeps_history else "true"
            warehouse.execute(f"update {relation} set {trace} = {capsule} where {written}")
        elif not record.keeps_history:
            names = quote_all(column.name for column in warehouse.describe(relation) if column.name != record.capsule)
            warehouse.replace_table(relation, f"select {names}, {capsule} as {trace} from {relation}")

    def _live_tags(self, view: Record) -> str | None:
        """Gives SQL for what a view's inputs are verified for when it is read, so that skipping it leaves no lie."""
        keys = sorted(read.key for read in self.builds.upstream(view, tagged=True) if not read.is_view)
        if not keys:
            return None
        ledger = BUILDS.relation(self.warehouse)
        latest = f"select max(seq) from {ledger} where relation in ({', '.join(map(literal, keys))}) group by relation"
        tags = (
            f"select list_sort(list_distinct(flatten(array_agg(verified_for)))) from {ledger} where seq in ({latest})"
        )
        return f"({self.warehouse.translate(tags)})"
