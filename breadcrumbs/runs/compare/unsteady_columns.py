"""Finds the columns of a model that may rightly differ between two builds from the same rows, by lower-case name."""

import re

from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.sql.steps import Aggregate, Expr, Field, Projection, Reference, SetOperation, walk
from breadcrumbs.sql.steps.binding.functions import unsteady_call
from breadcrumbs.sql.steps.tree import Constant
from breadcrumbs.sql.steps.walk import made_of
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.ledger.builds import Record

STAMP_TYPE = re.compile(r"timestamp|date|varchar|string|uuid", re.IGNORECASE)
DATE_OR_ID = re.compile(r"\d{4}-?\d\d-?\d\d|[0-9a-f]{8}(-[0-9a-f]{4}){3}")


def stamps(manifest: Manifest, builds: Builds, record: Record, known: dict[str, set[str]]) -> set[str]:
    """Finds those that only say when, or by which run, a row was written, and those that are made from such alone."""
    if record.key not in known:
        known[record.key] = set()
        if record.sql and (edges := builds.edges(record)).complete:
            inputs = builds.inputs(record)
            inherited = {(read.name, name) for read in inputs for name in stamps(manifest, builds, read, known)}
            own = _own_stamps(manifest, builds, record) if record.unrepeatable else set()
            known[record.key] = {
                name.lower()
                for name, found in edges.columns.items()
                if (found or name.lower() in own) and all((e.table, e.column.lower()) in inherited for e in found)
            }
    return known[record.key]


def _own_stamps(manifest: Manifest, builds: Builds, record: Record) -> set[str]:
    """Finds the times and texts that call the clock or chance, or into which Jinja has written a date or an id."""
    query = builds.query(record)
    assert query.output is not None
    written = next((node.entry.get("raw_code", "") for node in manifest.built if node.name == record.name), "")
    steps = {field: step for step in walk(query.output.step) for field in step.defined}

    def is_stamp(field: Field) -> bool:
        step = steps[field]  # not one that makes rows, such as a series of dates up to today
        return isinstance(step, Projection | Reference | SetOperation | Aggregate) and all(
            map(has_one, made_of(step, field))
        )

    def has_one(expr: Expr) -> bool:
        leaves = list(expr.leaves())
        texts = (leaf.text for leaf in leaves if isinstance(leaf, Constant) and leaf.text not in written)
        return bool(
            unsteady_call(builds.dialect, "".join(leaf if isinstance(leaf, str) else " " for leaf in leaves))
            or (record.jinja_volatile and any(map(DATE_OR_ID.search, texts)))
            or any(is_stamp(leaf) for leaf in leaves if isinstance(leaf, Field))
        )

    typed = {column.name.lower() for column in record.columns if STAMP_TYPE.match(column.type)}
    named = zip(map(str.lower, query.columns), query.output.fields, strict=True)
    return {name for name, field in named if name in typed and is_stamp(field)}


def sums(builds: Builds, record: Record, known: dict[str, set[str]]) -> set[str]:
    """Finds those that an aggregate has a part in, here or in an earlier model. The order of its rows may vary."""
    if record.key not in known:
        known[record.key] = set()
        if record.sql:
            inherited = {(read.name, name) for read in builds.inputs(record) for name in sums(builds, read, known)}
            known[record.key] = {
                name.lower()
                for name, found in builds.edges(record).columns.items()
                if any(e.subtype == "AGGREGATION" or (e.table, e.column.lower()) in inherited for e in found)
            }
    return known[record.key]
