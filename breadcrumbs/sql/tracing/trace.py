"""Rewrites a query's SQL to have the capsule as its last column."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.sql import capsule
from breadcrumbs.sql.capsule import TRACE, Build
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.steps import Expr, Field, Output, Query, plain_sql, spelling, sql
from breadcrumbs.sql.steps.plain import named_hidden
from breadcrumbs.sql.steps.render import Renderer
from breadcrumbs.sql.tracing import feeds
from breadcrumbs.sql.tracing.assemble import Assembler
from breadcrumbs.sql.tracing.paths import Listed, Paths, held_in
from breadcrumbs.sql.tracing.provenance import Numbered, Provenance, Traced
from breadcrumbs.sql.tracing.rollup import with_rollup
from breadcrumbs.sql.tracing.tracer import Tracer


def trace(
    query: Query,
    inputs: Mapping[str, Provenance],
    build: Build,
    *,
    meaning: str = "consulted",
    also_read: Sequence[str] = (),
    live_tags: str | None = None,
    column: str = TRACE,
    rollup: Mapping[str, Any] | None = None,
) -> Traced:
    """Gives a query's SQL with the capsule as its last column.

    `also_read` names inputs that the SQL does not, and whose tags every row gets.
    `live_tags` is for views: a scalar subquery for the sorted tags in force, read whenever the view is.
    """
    if meaning not in ("consulted", "fed"):
        raise UsageError(f"`src_set` is `consulted` or `fed`, not `{meaning}`.")
    if rollup:
        query = with_rollup(query, rollup, inputs)
    _refuse_own_column(query, column)
    live = sql("({})", live_tags) if live_tags else None
    every_tag = {tag for provenance in inputs.values() for tag in provenance.tags}
    unlisted = next((table.name for table in query.inputs if table.name not in inputs), None)
    if query.output is None or unlisted:
        reason = query.opaque or f"{unlisted}, whose snapshots are not known"
        return _opaque(query, inputs, Assembler(query.dialect, build, every_tag, {}, live), column, reason)

    tags = {tag for name in (*also_read, *(table.name for table in query.inputs)) for tag in inputs[name].tags}
    datasets = capsule.datasets_of(tags) if meaning == "fed" else ()
    if len(datasets) > feeds.MAX_DATASETS:
        reason = f"`fed` over more than {feeds.MAX_DATASETS} datasets"
        return _opaque(query, inputs, Assembler(query.dialect, build, every_tag, {}, live), column, reason)
    bits = {dataset: 1 << place for place, dataset in enumerate(datasets)}
    assembler = Assembler(query.dialect, build, tags, bits, live, narrow_live=tags != every_tag)
    # A view outlives what it was told about its inputs, so it always checks their routes.
    tracer = Tracer(query.dialect, inputs, bits, trusting=live is None)
    flow = tracer.folded(tracer.flow(query.output.step))
    if flow.is_constant:
        return _traced(assembler, flow.paths, flow.feed, lambda last: _stamped(query, "*", last, column))

    place, mask, tags_now, result = Field("path"), Field("feed"), Field("tags"), Field(column)
    carried = {place: flow.paths.value, mask: flow.feed.value, tags_now: live if flow.feed.value else None}
    flow = flow.computing({f: value for f, value in carried.items() if value})
    assembler = replace(assembler, live_tags=tags_now) if carried[tags_now] else assembler
    paths = held_in(flow.paths, place) if flow.paths.value else flow.paths
    fields = (*query.output.fields, result)

    def ending_in(last: Expr) -> str:
        output = Output(flow.computing({result: last}).step, fields, (*query.columns, column))
        return Renderer(query.dialect, ctes=tracer.ctes).statement(output)

    return _traced(assembler, paths, feeds.feed(flow.feed.options, mask), ending_in)


def _traced(
    assembler: Assembler, paths: Paths, feed: feeds.Feed, ending_in: Callable[[Expr], str], opaque: str | None = None
) -> Traced:
    """Puts the result together. `ending_in` gives the query with a last column."""

    def numbered() -> Numbered:
        return Numbered(ending_in(assembler.number(paths, feed)), assembler.constants(paths, feed))

    routes = assembler.routes(paths, feed)
    listed = routes is not None and not assembler.live_tags
    return Traced(ending_in(assembler.capsule(paths, feed)), routes, opaque, numbered if listed else None)


def _stamped(query: Query, columns: str, constant: Expr, column: str) -> str:
    stamp = f"{Renderer(query.dialect).text(constant)} as {spelling.quote(query.dialect, column)}"
    return f"select {columns}, {stamp}\nfrom (\n{plain_sql(query)}\n) as model"


def _opaque(query: Query, inputs: Mapping[str, Provenance], assembler: Assembler, column: str, reason: str) -> Traced:
    earlier = (route for provenance in inputs.values() for route in provenance.routes or ())
    paths, feed = Listed((capsule.opaque_route(earlier, f"opaque:{reason}").ops,)), feeds.constant(0)
    columns = _without_input_capsules(query)
    return _traced(assembler, paths, feed, lambda last: _stamped(query, columns, last, column), reason)


def _without_input_capsules(query: Query) -> str:
    """Writes the select list over opaque SQL. DuckDB can leave out a column that may not be there; Spark cannot."""
    named = sorted({m.table.capsule for m in query.mentions if m.table.capsule in named_hidden(query, m)})
    if named and dialect_named(query.dialect).selects_columns_by_lambda:
        names = ", ".join(spelling.text(query.dialect, name.lower()).text for name in named)
        return f"columns(lambda name: lower(name) not in ({names}))"
    selected = [spelling.quote(query.dialect, name) for name in named if _selects(query, name)]
    return f"* except ({', '.join(selected)})" if selected else "*"


def _selects(query: Query, name: str) -> bool:
    """Whether opaque SQL seems to pass on an input's capsule."""
    if not any(name in table.hidden for table in query.inputs):
        return False
    return bool(
        re.search(rf"(?<!as )(?<!as [\"`])\b{re.escape(name)}[\"`]?\s*(,|from\b|as\b)", query.sql, re.IGNORECASE)
    )


def _refuse_own_column(query: Query, column: str) -> None:
    names = list(query.columns)
    if query.output is None:
        aliased = re.search(rf"\bas\s+[\"`]?{re.escape(column)}[\"`]?\s*(,|from\b|$)", query.sql, re.IGNORECASE)
        names = [column] if aliased and not _selects(query, column) else []
        names += [found.name for table in query.inputs for found in table.columns]
    if column.lower() in map(str.lower, names):
        raise BreadcrumbsError(
            f"The model has a column of its own named `{column}`, where the capsule would go. Move the capsule with "
            "`meta: {breadcrumbs: {trace_column: other_name}}`, or leave the model untraced with `trace: false` there."
        )
