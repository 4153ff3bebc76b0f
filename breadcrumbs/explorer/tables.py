"""Lists the tables that can be browsed, and reads a page of one. The browser sends names and values, never SQL."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from breadcrumbs.catalog.builds import Builds
from breadcrumbs.catalog.locations import Locations
from breadcrumbs.errors import UsageError
from breadcrumbs.explain import generation, row_token_sql
from breadcrumbs.ledger.builds import Record
from breadcrumbs.ledger.closes import entries
from breadcrumbs.ledger.runs import RUNS
from breadcrumbs.manifest import unknown
from breadcrumbs.project import Project
from breadcrumbs.runs.staleness import standing
from breadcrumbs.sqltext import Column, literal, quote
from breadcrumbs.warehouse import Warehouse

PAGE = 50
LONGEST_CELL = 500  # characters
COMPARISON = re.compile(r"(>=|<=|=|>|<)\s*(.*)", re.DOTALL)


class Choice(NamedTuple):
    sort: str
    descending: bool
    filters: Mapping[str, str]  # by column: text to contain, or a comparison
    offset: int


def overview(project: Project, warehouse: Warehouse) -> dict[str, Any]:
    builds, now = Builds.read(warehouse), standing(project, warehouse, scan=False)
    locations = Locations.read(project, warehouse)
    current = [builds.get(locations.of(node)) for node in (*project.manifest.sources, *project.manifest.built)]
    versions = [{"schema": "", "label": f"Current, at {now.request.cut}", "tables": _listed(current, now.stale)}]
    closes = {close.schema: close.name for close in entries(warehouse)}
    replays = RUNS.read(warehouse, "where replay_schema is not null order by started_at")
    for schema, cut in {run["replay_schema"]: run["cut"] for run in replays}.items():
        held = [record for record in builds if record.relation.schema == schema]
        if held and warehouse.names(held[0].relation):
            label = f"Close {closes[schema]}" if schema in closes else f"Replay {schema}"
            versions.append({"schema": schema, "label": f"{label}, at {cut}", "tables": _listed(held, {})})
    return {"project": project.dir.name, "target": project.target, "versions": versions}


def _listed(records: list[Record | None] | list[Record], stale: Mapping[str, str]) -> list[dict[str, Any]]:
    return [
        {"name": record.name, "group": "sources" if record.kind == "source" else record.relation.schema}
        | {"rows": record.row_count, "stale": record.name in stale}
        for record in records
        if record and record.columns
    ]


def find(project: Project, warehouse: Warehouse, builds: Builds, name: str, schema: str) -> Record:
    if schema:
        record = next((one for one in builds if (one.name, one.relation.schema) == (name, schema)), None)
    else:
        record = builds.get(Locations.read(project, warehouse).of(project.manifest.find(name)))
    if record is None or not record.columns:
        raise unknown("built table", name, [one.name for one in builds if one.columns])
    return record


def page(
    project: Project, warehouse: Warehouse, name: str, schema: str, choice: Choice, *, show_pii: bool
) -> dict[str, Any]:
    sort, descending, filters, offset = choice
    builds = Builds.for_showing(warehouse, project.manifest)
    record = find(project, warehouse, builds, name, schema)
    masked = frozenset() if show_pii else builds.pii(record)
    visible = {column.name: column for column in record.columns if column.name.lower() not in masked}
    # Sorting or filtering by a masked column would give its values away.
    if refused := [column for column in (*filters, *filter(None, [sort])) if column not in visible]:
        raise UsageError(f"{record.name} cannot be sorted or filtered by '{refused[0]}'.")
    native = warehouse.translate
    tests = " and ".join(native(_test(visible[column], text)) for column, text in filters.items()) or "true"
    rows_of = f"from {warehouse.name(record.relation)} as shown where {tests}"
    keys = [f"shown.{native(quote(sort))} {'desc' if descending else 'asc'} nulls last"] if sort else []
    keys += [f"shown.{native(quote(name))}" for name, column in visible.items() if "map" not in column.type.lower()]
    # Only the page's rows are turned into text and hashed.
    sorting = f"order by {', '.join(keys)}" if keys else ""
    items = [native(_as_text(column) if column.name in visible else "null") for column in record.columns]
    items += [
        row_token_sql(record.columns, builds.pii(record), warehouse.dialect),
        native(quote(record.capsule or "") if record.capsule else "null"),
    ]
    listed = ", ".join(f"{item} as shown_{n}" for n, item in enumerate(items))
    found = warehouse.run(
        f"select {listed} from (select * {rows_of} {sorting} limit {PAGE} offset {offset}) as shown {sorting}"
    )
    rows, seen = [], Counter[str]()
    for *cells, token, capsule in (row.values() for row in found):
        rows.append({"cells": cells, "token": token, "copy": seen[token], "capsule": capsule})
        seen[token] += 1
    stale = builds.behind(record) or (
        None if schema else standing(project, warehouse, scan=False).stale.get(record.name)
    )
    return {
        "columns": [{"name": c.name, "type": c.type, "masked": c.name not in visible} for c in record.columns],
        "rows": rows,
        "count": warehouse.run(f"select count(*) as n {rows_of}")[0]["n"],
        "page_size": PAGE,
        "generation": generation(builds, record),
        "stale": stale,
        "verified_for": builds.tags(record),
        "relation": record.relation.label,
        **{name: getattr(record, name) for name in ("name", "materialized", "built_by", "sql", "opaque")},
    }


def _as_text(column: Column) -> str:
    """In the engine, so that no digit is lost on the way through JavaScript."""
    text = f"cast({quote(column.name)} as varchar)"
    return f"case when length({text}) > {LONGEST_CELL} then substr({text}, 1, {LONGEST_CELL}) || '…' else {text} end"


def _test(column: Column, text: str) -> str:
    name = quote(column.name)
    if text == "=null":
        return f"{name} is null"
    if not (comparison := COMPARISON.fullmatch(text)):
        return f"contains(lower(cast({name} as varchar)), lower({literal(text)}))"
    operator, value = comparison.groups()
    is_number = re.fullmatch(r"u?(tiny|small|big|huge)?int(eger)?|decimal.*|double|float", column.type.lower())
    if is_number:
        return f"{name} {operator} try_cast({literal(value)} as decimal(38, 9))"
    return f"cast({name} as varchar) {operator} {literal(value)}"
