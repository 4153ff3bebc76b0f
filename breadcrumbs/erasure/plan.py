"""Chooses how the subject can leave each table of a replay or close, while history still has the subject.

recompute  Computing the table again gave its stored rows, so doing that without the subject changes nothing else.
subtract   It did not. Only rows that the table's SQL gives with the subject, and not without, are deleted.
key        It is a copy of the dataset's own history, whose key columns say which rows are the subject's.
clear      It is a copy of a model that keeps rows of earlier runs; see `kept_rows.py`.
leave      Nothing can be shown.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from breadcrumbs.engines import Warehouse
from breadcrumbs.erasure.recompute import Recomputer, scratch_schema
from breadcrumbs.errors import BreadcrumbsError, EngineError
from breadcrumbs.rows.model_shape import ModelShape
from breadcrumbs.sql.text import Column, Relation
from breadcrumbs.state.catalog.checksums import as_common_texts, checksum_sql
from breadcrumbs.state.ledger.builds import Record


@dataclass(frozen=True)
class TablePlan:
    """The method by which the subject will leave one table."""

    method: Literal["recompute", "subtract", "key", "clear", "leave"]
    checksum: str | None  # of the table that was looked at
    options: dict[str, Any] = field(default_factory=dict)
    kept: list[str] = field(default_factory=list)  # columns with one stored value, which no input has a part in
    matching: list[str] = field(default_factory=list)  # columns by which stored rows are found
    steady: list[str] = field(default_factory=list)  # columns that came out the same twice
    doubtful: list[str] = field(default_factory=list)  # columns made from inputs that were not reproduced
    reason: str = ""


def earlier_rows(warehouse: Warehouse, record: Record) -> Relation:
    """Names the scratch table of what a table's SQL gave with the subject."""
    name = "before_" + hashlib.sha256(record.key.encode()).hexdigest()[:16]
    return Relation(scratch_schema(warehouse), name)


def plan_table(recomputer: Recomputer, record: Record, checksum: str) -> TablePlan:
    try:
        return _compare(recomputer, record, checksum)
    except BreadcrumbsError as error:
        return TablePlan("leave", checksum, reason=failure(error))


def failure(error: BreadcrumbsError) -> str:
    """Says why a table cannot be computed. An engine's message may quote a value, so it is left out."""
    return "its stored SQL or hooks fail" if isinstance(error, EngineError) else str(error)


def _compare(recomputer: Recomputer, record: Record, checksum: str | None) -> TablePlan:
    warehouse = recomputer.warehouse
    columns = warehouse.describe(record.relation)
    stored, candidates = _checksums(warehouse, record.relation, columns), list(recomputer.possible_options(record))
    options, result, differing = candidates[0], None, []
    for options in candidates if record.capsule else candidates[:1]:
        result = recomputer.compute(record, options)
        computed = _checksums(warehouse, result, columns)
        differing = [column.name for column in columns if stored[column.name] != computed.get(column.name)]
        # Other options change nothing but the capsule.
        if record.capsule not in differing:
            break
    else:
        options = candidates[0]
        result = recomputer.compute(record, options)
    matching = [column for column in columns if column.name not in differing]
    aligned = bool(matching) and same_rows(warehouse, record.relation, result, matching)
    doubtful = [name for name in differing if name != record.capsule and _has_inputs(recomputer, record, name)]
    # A copy's capsules are those of the runs that patched it, which computing it whole cannot give again.
    copied_capsule = record.capsule if record.copy_of else None
    kept = [column for column in columns if column.name in differing and column.name != copied_capsule]
    if aligned and not doubtful and all(_is_constant(warehouse, record, column) for column in kept):
        return TablePlan("recompute", checksum, options, kept=[column.name for column in kept])

    before = earlier_rows(warehouse, record)
    warehouse.replace_table(before, f"select * from {result}")
    shown = [column for column in warehouse.describe(before) if column.name != record.capsule]
    first, second = (_checksums(warehouse, rows, shown) for rows in (before, recomputer.compute(record, options)))
    steady = [name for name in first if first[name] == second.get(name)]
    # Where rows were added or deleted by hand, no column matches as a whole, but each row still may.
    found_by = [name for name in steady if name in stored and name not in differing] if aligned else []
    if not found_by:
        found_by, aligned = [name for name in steady if name in stored], False
    if not found_by:
        return TablePlan("leave", checksum, reason="none of its columns comes out the same twice")
    reason = "" if aligned else "its stored rows are not those that its SQL gives"
    return TablePlan("subtract", checksum, options, matching=found_by, steady=steady, doubtful=doubtful, reason=reason)


def same_rows(warehouse: Warehouse, a: Relation, b: Relation, columns: Sequence[Column]) -> bool:
    total = checksum_sql(warehouse, as_common_texts(warehouse, columns))
    first, second = (warehouse.run(f"select {total} as total from {warehouse.name(rows)}") for rows in (a, b))
    return first == second


def _checksums(warehouse: Warehouse, relation: Relation, columns: Sequence[Column]) -> Mapping[str, Any]:
    """Checksums each of the columns that the relation has, with the same type."""
    shared = [column for column in warehouse.describe(relation) if column in columns]
    totals = (f"{checksum_sql(warehouse, [text])} as c{n}" for n, text in enumerate(as_common_texts(warehouse, shared)))
    [row] = warehouse.run(f"select {', '.join(totals)} from {warehouse.name(relation)}") if shared else [{}]
    return dict(zip((column.name for column in shared), row.values(), strict=True))


def _has_inputs(recomputer: Recomputer, record: Record, name: str) -> bool:
    """Says whether a column may be made from data, and not only from the clock, chance or constants."""
    builds = recomputer.builds
    if not record.sql or record.post_hooks or not builds.edges(record).complete:
        return True
    edges = {column.lower(): inputs for column, inputs in builds.edges(record).columns.items()}
    table = builds.table(record.relation)
    # A count has no input column either, but it is steady.
    return edges.get(name.lower()) != frozenset() or not (
        table and name in ModelShape(table, builds.query(record)).shaky
    )


def _is_constant(warehouse: Warehouse, record: Record, column: Column) -> bool:
    [text] = as_common_texts(warehouse, [column])
    values = f"select distinct {text} as v from {warehouse.name(record.relation)} limit 2"
    return len(warehouse.run(values)) <= 1
