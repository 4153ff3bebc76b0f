"""Compares incremental models with a full refresh that dbt builds in a scratch schema, and repairs what differs."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from breadcrumbs.audit.schemas import scratch_schemas
from breadcrumbs.declared.manifest import Manifest, Node
from breadcrumbs.declared.options import may_drift
from breadcrumbs.engines import Row, Warehouse, connect, sole_builder
from breadcrumbs.errors import BreadcrumbsError, EngineError, UsageError
from breadcrumbs.masking import Mask
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.compare.diff_rows import Difference, same_key
from breadcrumbs.runs.compare.drift import NO_DRIFT, Yardstick, counts_of, in_words
from breadcrumbs.runs.execute import run_nodes
from breadcrumbs.runs.nodes.copies import copy_rows, record_copy
from breadcrumbs.runs.nodes.patch import among
from breadcrumbs.runs.release import bring_up_to_date
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.runs.staleness import stale_models
from breadcrumbs.sql.analysis.changes import NET
from breadcrumbs.sql.sameness import NO_EQUALITY, sort_keys
from breadcrumbs.sql.text import Column, Relation, quote, quote_all
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.locations import Locations
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.runs import last_run


@dataclass(frozen=True)
class Drift:
    """How a model differs from its full refresh. None is not known, and `note` says why."""

    name: str
    same: bool | None
    added: int | None = None  # rows that only the full refresh has
    changed: int | None = None
    removed: int | None = None
    columns: list[str] = field(default_factory=list)  # in which changed rows differ
    ignored: list[str] = field(default_factory=list)  # the columns that were not compared
    rows: list[Row] = field(default_factory=list)  # the first that differ, each with the side that it is `in`
    repaired: bool = False
    note: str = ""


def drifting(manifest: Manifest, name: str | None = None) -> list[Node]:
    """Lists the models that can drift, or the one that is named."""
    if name is None:
        return list(filter(may_drift, manifest.built))
    node = manifest.find(name)
    if node.materialized != "incremental":
        raise UsageError(
            f"{node.name} is not an incremental model, so it cannot drift. Give no name to check all that can."
        )
    return [node] if may_drift(node) else []


def find_drift(
    project: ParsedProject, nodes: Sequence[Node], schema: str | None = None, *, shown: int = 0, show_pii: bool = False
) -> list[Drift]:
    """Compares the current tables, or a replay's. The ledger learns of what is found in those that are up to date."""
    return _DriftCheck(project, schema, shown, show_pii).of(nodes)


def repair(project: ParsedProject, node: Node, *, shown: int = 0, show_pii: bool = False) -> tuple[Drift, str | None]:
    """Replaces the rows that differ, and builds what reads them. Also gives what went wrong in that build."""
    with connect(project, read_only=True) as warehouse:
        last, is_stale = last_run(warehouse, project.target), node.name in stale_models(project, warehouse)
    request = Request(cut=last.cut) if last else Request()
    if is_stale:  # a test may be failing on the very rows that are to be mended, so its error does not stop us
        bring_up_to_date(project, request)
    [found] = _DriftCheck(project, None, shown, show_pii, repairs=True).of([node])
    return found, bring_up_to_date(project, Request(cut=request.cut)).error if found.repaired else None


@dataclass
class _DriftCheck:
    """Compares incremental models with their full refresh, and may repair them."""

    project: ParsedProject
    schema: str | None
    shown: int
    show_pii: bool
    repairs: bool = False

    def of(self, nodes: Sequence[Node]) -> list[Drift]:
        found: dict[str, Drift] = {}
        for layer in _layers(self.project.manifest, nodes):
            with scratch_schemas(self.project, ["drift"]) as [scratch], sole_builder(self.project):
                found |= {one.name: one for one in self._of_layer(layer, scratch)}
        return [found[node.name] for node in nodes]

    def _of_layer(self, nodes: Sequence[Node], scratch: str) -> Iterator[Drift]:
        project = self.project
        with connect(project) as warehouse:
            base, builds = Locations.read(project, warehouse, self.schema), Builds.read(warehouse)
            stored = {n.id: one for n in nodes if (one := builds.get(base.of(n))) and warehouse.exists(one.relation)}
            yield from (Drift(node.name, None, note="it has not been built") for node in nodes if node.id not in stored)
            nodes = [node for node in nodes if node.id in stored]
            last = last_run(warehouse, project.target, self.schema)
            if not (nodes and last):
                return
            request = Request(cut=last.cut, scoped=False, schema=scratch)
            _show_inputs(Session(project, warehouse, request), nodes, base, builds)
        built = run_nodes(project, request, "build", [node.entry for node in nodes])
        with connect(project) as warehouse:
            session = Session(project, warehouse, request)
            stale = {} if self.schema else stale_models(project, warehouse)
            for node in nodes:
                if session.is_done(node) and (afresh := session.record(node)):
                    with warehouse.settings.as_dbt(project):
                        yield self._compared(session, node, stored[node.id], afresh, stale.get(node.name))
                else:
                    said = built.results.get(node.id, {}).get("message") or built.error
                    yield Drift(node.name, None, note=f"its full refresh could not be built: {said}")

    def _compared(self, session: Session, node: Node, record: Record, afresh: Record, stale: str | None) -> Drift:
        warehouse = session.warehouse
        yardstick = Yardstick.of(session.manifest, session.builds, node, afresh)
        names = [{column.name.lower() for column in one.columns} for one in (record, afresh)]
        note = f"it is stale, so some of these rows only wait for a run: {stale}" if stale else ""
        try:
            if odd := sorted(names[0] ^ names[1]):
                found, note = None, "it has other columns than its full refresh, which only that can give it"
                counts = {**NO_DRIFT, "changed": warehouse.value(f"select count(*) from {record.relation}")}
            else:
                found = yardstick.difference(warehouse, str(record.relation), str(afresh.relation))
                counts = dict(counts_of(found))
        except EngineError:
            return Drift(node.name, None, note="the engine cannot compare its rows with those of its full refresh")
        columns, ignored = odd or sorted((found and found.columns) or ()), list(yardstick.ignored)
        rows = self._first_rows(warehouse, record, yardstick, found) if found and self.shown else []
        sizes = counts["added"], counts["changed"], counts["removed"]
        drift = Drift(node.name, not (found or odd), *sizes, columns, ignored, rows, note=note)
        if found and self.repairs and not stale:
            _replace_rows(session, node, record, afresh, yardstick, found)
            return dataclasses.replace(drift, repaired=True)
        if not (stale or self.schema) and may_drift(node) and record.drift != counts:
            session.builds.add(record.but(drift=counts))
            session.save()
        return drift

    def _first_rows(self, warehouse: Warehouse, record: Record, yardstick: Yardstick, found: Difference) -> list[Row]:
        pii = (mask := Mask.of(warehouse, self.project.manifest, is_on=not self.show_pii)).columns(record)
        key = [column for column in yardstick.columns if column.name in yardstick.key] or yardstick.columns
        rows = warehouse.query(f"select * from {found.rows} order by {sort_keys(key)}, {NET} limit {self.shown}")
        return [
            {
                "in": "full refresh" if (times := row.pop(NET)) > 0 else "table",
                "times": abs(times),
                "row": mask.without_names(mask.row(row, pii)),
            }
            for row in rows
        ]


def _layers(manifest: Manifest, nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """Groups models so that none is built beside one that it reads, which its full refresh must read as stored."""
    waiting = list(nodes)
    while waiting:
        layer = [node for node in waiting if not any(read in waiting for read in manifest.inputs(node))]
        yield layer
        waiting = [node for node in waiting if node not in layer]


def _show_inputs(session: Session, nodes: Sequence[Node], base: Locations, builds: Builds) -> None:
    def inputs(node: Node) -> list[Node]:
        record = builds.get(base.of(node))
        return [*session.manifest.inputs(node), *filter(None, map(base.node_of, record.inputs if record else ()))]

    for read in {read.id: read for node in nodes for read in inputs(node) if read not in nodes}.values():
        if (origin := builds.get(base.of(read))) and session.warehouse.exists(origin.relation):
            copy_rows(session, read, origin, as_view=True)
            record_copy(session, read, origin, builds)
    session.save()


def _replace_rows(
    session: Session, node: Node, record: Record, afresh: Record, yardstick: Yardstick, found: Difference
) -> None:
    """Replaces the rows that have drifted. They name the scratch run, recorded with the full refresh's SQL."""
    warehouse, table = session.warehouse, record.relation
    if why := warehouse.patching.why_not_patched(table):
        raise BreadcrumbsError(f"{node.name} cannot be repaired: {why}. Use dbt's --full-refresh.")
    key = yardstick.key or tuple(c.name for c in yardstick.columns if not NO_EQUALITY.fullmatch(c.type))
    differing = among(warehouse, key, found.rows)
    rows = warehouse.scratch(_mended(record, afresh, warehouse.describe(table), key, differing))
    if record.columns != afresh.columns and not _can_hold(warehouse, table, rows, yardstick):
        types = {column.name.lower(): column.type for column in afresh.columns}
        other = ", ".join(f"{c.name} is {c.type}" for c in record.columns if c.type != types[c.name.lower()])
        raise BreadcrumbsError(
            f"{node.name} cannot be repaired: its table cannot hold the new values, since {other}. "
            "Use dbt's --full-refresh."
        )
    told = {f"rows_{name}": count for name, count in counts_of(found).items()}
    repaired = record.but(
        **told,
        action="patched",
        reason=f"its drift was repaired ({in_words(counts_of(found))})",
        run_id=afresh.run_id,
        built_by=afresh.run_id,
        generation=afresh.generation,
        sql=record.refresh_sql or record.sql,
        row_count=warehouse.value(f"select count(*) from {afresh.relation}"),
        previous="",
        changed_columns=None,
        drift=NO_DRIFT,
        tests=record.tests.voided(),
        capsules=None,
        routes=None,
    )
    session.builds.add(repaired.but(action="started", drift=record.drift))
    session.save()
    with warehouse.transaction():
        warehouse.patching.replace_rows(table, key, found.rows, differing, f"select * from {rows}")
    session.builds.add(session.sources.tracker.with_capture(node, repaired))
    session.save()


def _can_hold(warehouse: Warehouse, table: Relation, rows: Relation, yardstick: Yardstick) -> bool:
    """Whether the table's types hold the new rows exactly. An engine rounds to a column's type without a word."""
    stored = warehouse.scratch(f"select * from {table} where false")
    try:
        warehouse.execute(f"insert into {stored} select * from {rows}")
    except EngineError:
        return False
    return yardstick.difference(warehouse, str(stored), str(rows)) is None


def _mended(record: Record, afresh: Record, columns: Sequence[Column], key: Sequence[str], differing: str) -> str:
    """Gives the full refresh's rows of those keys. A column that the merge leaves alone keeps its stored value."""
    kept = [column.name for column in columns if column.name in record.unmerged]
    items = (
        f"coalesce(was.{quote(c.name)}, due.{quote(c.name)})" if c.name in kept else f"due.{quote(c.name)}"
        for c in columns
    )
    listed = ", ".join(f"{item} as {quote(column.name)}" for item, column in zip(items, columns, strict=True))
    rows = f"select {listed} from (select * from {afresh.relation} as t where {differing}) as due"
    if not kept:
        return rows
    values = ", ".join(f"any_value({quote(name)}) as {quote(name)}" for name in kept)
    old = f"select {quote_all(key)}, {values} from {record.relation} as t where {differing} group by {quote_all(key)}"
    return f"{rows} left join ({old}) as was on {same_key(key, 'was', 'due')}"
