"""Compares an incremental model with its own full refresh: all of it, or the keys that a run could have got wrong."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass

from breadcrumbs.declared.manifest import Manifest, Node
from breadcrumbs.declared.options import may_drift
from breadcrumbs.engines import Native, Warehouse
from breadcrumbs.errors import EngineError
from breadcrumbs.runs.compare.diff_rows import Difference, difference
from breadcrumbs.runs.compare.last_digits import differ_in_last_digits
from breadcrumbs.runs.compare.row_keys import row_key, unmerged_columns
from breadcrumbs.runs.nodes.node_build import NodeBuild
from breadcrumbs.runs.nodes.patch import ALWAYS_CHEAP, MAX_SHARE, among
from breadcrumbs.runs.session import Session
from breadcrumbs.runs.sources.read_versions import VersionedReads
from breadcrumbs.sql.text import Column, Relation, quote_all
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.ledger.builds import Record

COUNTS = ("added", "changed", "removed")
NO_DRIFT: Mapping[str, int] = dict.fromkeys(COUNTS, 0)
MOST_CHECKED_WHOLE = 100_000  # rows of the model and of what it reads, together


@dataclass(frozen=True)
class Yardstick:
    """What a model and its full refresh are compared by."""

    columns: Sequence[Column]
    key: tuple[str, ...]
    ignored: tuple[str, ...]
    sums: Set[str]  # whose last digits may differ

    @classmethod
    def of(cls, manifest: Manifest, builds: Builds, node: Node, record: Record) -> "Yardstick":
        """Leaves out the columns that rightly differ: stamps of the writing, and those that a merge leaves alone."""
        from breadcrumbs.runs.compare.unsteady_columns import stamps, sums

        afresh = record.afresh
        left_out = {*stamps(manifest, builds, afresh, {}), *map(str.lower, unmerged_columns(node, record))}
        columns = [c for c in record.columns if c.name.lower() not in left_out] or list(record.columns)
        key = row_key(manifest, node, record.but(columns=tuple(columns)), builds.query(afresh) if afresh.sql else None)
        ignored = tuple(column.name for column in record.columns if column not in columns)
        return cls(columns, key, ignored, sums(builds, afresh, {}))

    def difference(self, warehouse: Warehouse, stored: str, afresh: str) -> Difference | None:
        """Compares two table expressions. Gives None where they are the same, but for the last digits of a sum."""
        names = quote_all(column.name for column in self.columns)
        sides = [f"select {names} from {rows} as compared" for rows in (stored, afresh)]
        found = difference(warehouse, sides[0], sides[1], self.columns, self.key)
        is_same = found.is_empty or differ_in_last_digits(warehouse, sides[0], sides[1], self.columns, self.sums)
        return None if is_same else found


def counts_of(found: Difference | None) -> Mapping[str, int]:
    return {name: getattr(found, name) for name in COUNTS} if found else NO_DRIFT


def in_words(drift: Mapping[str, int]) -> str:
    told = {"added": "missing", "changed": "with other values", "removed": "left over"}
    return "rows " + ", ".join(f"{words}: {drift[name]:,}" for name, words in told.items() if drift[name])


def with_drift(session: Session, work: NodeBuild, record: Record) -> Record:
    """Gives a built incremental model's record with how it differs from its full refresh, where that can be told."""
    if record.materialized != "incremental" or session.request.schema:
        return record
    # A microbatch model's names the time at which it was compiled.
    is_batched = work.node.config.get("incremental_strategy") == "microbatch"
    record = record.but(refresh_sql=None if is_batched else work.refresh_sql)
    if not may_drift(work.node) or work.unproven:
        return record
    if work.is_afresh:
        return record.but(drift=NO_DRIFT)
    is_altered = any(part != "Jinja" and one.kind in ("write", "unknown") for part, one in work.watched.statements)
    if work.refresh_sql and not is_altered and session.warehouse.settings.reads_sql_as_dbt():
        record = record.but(drift=_drift_after_build(session, work.node, work.old, record, work.refresh_sql))
    elif work.old and work.old.has_drifted:
        record = record.but(drift=work.old.drift)
    told = f"; it differs from its full refresh ({in_words(record.drift or {})})" if record.has_drifted else ""
    return record.but(reason=record.reason + told)


def _drift_after_build(
    session: Session, node: Node, old: Record | None, record: Record, sql: str
) -> Mapping[str, int] | None:
    """Checks a model that dbt has just added to against `sql`, its full refresh. Gives None where it cannot tell."""
    from breadcrumbs.sql.steps import plain_sql

    warehouse, builds = session.warehouse, session.builds
    afresh = record.but(sql=sql, inputs=tuple(key for key in record.inputs if key != record.key))
    query, yardstick = builds.query(afresh), Yardstick.of(session.manifest, builds, node, record.but(refresh_sql=sql))
    rows = f"select * from (\n{VersionedReads(warehouse, builds, afresh).pinned(plain_sql(query))}\n) as t"
    sizes = [one.row_count for one in (record, *builds.upstream(afresh)) if not one.is_view]
    earlier = old.drift if old and old.has_drifted else None
    try:
        with warehouse.scratch_space():
            if all(size is not None for size in sizes) and sum(filter(None, sizes)) <= MOST_CHECKED_WHOLE:
                whole = warehouse.scratch(Native(rows))
                if len(warehouse.describe(whole)) != len(record.columns):  # as under `on_schema_change: ignore`
                    return {**NO_DRIFT, "changed": record.row_count or 0}
                return counts_of(yardstick.difference(warehouse, str(record.relation), str(whole)))
            if not (old and old.finished and (part := _affected(session, afresh, old, yardstick))):
                return earlier
            test, is_all = among(warehouse, part[0], part[1]), part[2]
            some = warehouse.scratch(Native(f"{rows} where {warehouse.translate(test)}"))
            found = yardstick.difference(warehouse, f"(select * from {record.relation} as t where {test})", str(some))
    except EngineError:
        return earlier
    was_sound = old.drift == NO_DRIFT and old.refresh_sql == sql and not record.unrepeatable
    return counts_of(found) if found or (was_sound and is_all) else earlier


def _affected(
    session: Session, afresh: Record, old: Record, yardstick: Yardstick
) -> tuple[Sequence[str], Relation, bool] | None:
    """Stores the keys that its inputs' changes reach, and those that the run wrote. Says whether those are all."""
    warehouse, delta = session.warehouse, session.decider.deltas.get(afresh.generation)
    key = yardstick.key or [column.name for column in yardstick.columns]
    decision = session.decider.affected_part(afresh.but(basis=old.basis), key)
    if decision.action == "rebuilt":
        return None
    part, most = decision.part or key, max(ALWAYS_CHEAP, int(MAX_SHARE * (afresh.row_count or 0)))
    reads = VersionedReads(warehouse, session.builds, afresh)
    queries = [f"select * from ({reads.pinned(decision.parts_sql)}) as reached"] if decision.part else []
    if is_unchanged := afresh.generation == old.generation:
        queries.append(warehouse.translate(f"select {quote_all(part)} from {afresh.relation} where false"))
    elif delta:
        queries.append(warehouse.translate(f"select {quote_all(part)} from ({delta.sql}) as written"))
    if not queries:
        return None
    keys = warehouse.scratch(Native(f"select * from ({' union '.join(queries)}) as parts limit {most + 1}"))
    is_few = warehouse.value(f"select count(*) from {keys}") <= most
    return (part, keys, is_unchanged or delta is not None) if is_few else None
