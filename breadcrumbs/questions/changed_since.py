"""Says whether later deliveries or corrections would now give a close other figures.

The sealed SQL is run again on the sources as they are now known for the close's cut, one model at a time, as far as
rows come out differently.
"""

import datetime as dt
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

from breadcrumbs.audit.reports import reported
from breadcrumbs.declared.options import has_contract, is_in_place
from breadcrumbs.engines import Native
from breadcrumbs.errors import EngineError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.questions.sides import CURRENT, Side
from breadcrumbs.rows.recorded import State, Unrecoverable
from breadcrumbs.runs.compare.diff_rows import differing_rows
from breadcrumbs.runs.compare.last_digits import differ_in_last_digits
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.sql.text import quote_all
from breadcrumbs.state.catalog.builds import builds_behind
from breadcrumbs.state.history.store import Store
from breadcrumbs.state.ledger import journal
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.closes import Close
from breadcrumbs.util.digests import digest
from breadcrumbs.util.files import write_whole
from breadcrumbs.util.jsontext import to_json


@dataclass(frozen=True)
class LaterChange:
    """Something that happened to a close's source since, and that may concern its cut."""

    dataset: str
    tag: str
    event: str
    who: str | None = None
    why: str | None = None
    at: dt.datetime | None = None
    state: object = None  # tells one change that has no tag from the next


@dataclass(frozen=True)
class ChangedSince:
    """What later changes do to a close's reported tables."""

    datasets: list[str] = field(default_factory=list)  # that have changed
    tables: list[str] = field(default_factory=list)  # that would now have other rows
    unknown: list[str] = field(default_factory=list)  # that may, and could not be computed again

    def __bool__(self) -> bool:
        return bool(self.tables or self.unknown)

    def in_words(self) -> str:
        """Names the tables, and the datasets that changed.

        >>> ChangedSince(["erp.orders"], ["revenue"], ["tiers"]).in_words()
        'revenue would differ, and tiers may, after changes to erp.orders'
        """
        said = [f"{', '.join(self.tables)} would differ"] if self.tables else []
        said += [f"{', '.join(self.unknown)} may{' differ' * (not said)}"] if self.unknown else []
        return f"{', and '.join(said)}, after changes to {', '.join(self.datasets)}" if said else ""


def later_changes(
    project: ParsedProject, state: State, close: Close, records: Sequence[Record]
) -> Iterator[LaterChange]:
    """Lists each delivery or decision since the close for a date up to its cut, and every change to a table or a seed.

    A table's rows have no reporting date, so any change may concern the close.
    """
    known, sources = journal.Journal.read(state.warehouse), [one for one in records if one.kind == "source"]
    for seed in (one for one in records if one.kind == "seed"):
        if (now := Side(CURRENT, state).get(seed.name)) and now.verified_for != seed.verified_for:
            yield LaterChange(seed.name, next(iter(now.verified_for), seed.name), "the seed was changed")
    positions = {source.name: source.position for source in sources}
    for one in known.of(None):
        is_later = one.position > positions.get(one.dataset, one.position) and one.event != journal.REPEATED
        if is_later and (one.date or close.cut) <= close.cut:
            what = one.status if one.event == "delivered" else one.event
            yield LaterChange(one.dataset, one.tag, what, one.who, one.why, one.known_at)
    nodes = {node.name: node for node in project.manifest.sources if not has_contract(node)}
    tables = [source for source in sources if not source.contract]
    if not tables:
        return
    draft = Session(project, state.warehouse, Request(cut=close.cut), writes=False)
    for source in tables:
        later = [one for one in known.captures.of(source.history) if one.in_force and one.position > source.captured]
        for one in later:
            counts = f"{one.added:,} rows added, {one.changed:,} changed, {one.removed:,} removed"
            yield LaterChange(source.name, one.tag, f"{journal.CAPTURED}: {counts}", at=one.known_at)
        if (node := nodes.get(source.name)) is None:
            yield LaterChange(source.name, source.name, "it is no longer such a source, so it may have changed")
            continue
        draft.sources.then = {} if is_in_place(node) else {node.id: source}
        if draft.sources.ensure(node).verified_for != ((later[-1].tag,) if later else source.verified_for):
            since = "its last capture" if source.history else "the close"
            yield LaterChange(source.name, source.name, f"its table has changed since {since}", state=draft.run.run_id)


def changed_since(project: ParsedProject, state: State, close: Close, most_rows: int | None = None) -> ChangedSince:
    """Works it out, unless this folder has for the same changes. Of a close over `most_rows`, tables stay unknown."""
    records = [one for one in state.builds if one.relation.schema == close.schema and one.columns]
    changes = list(later_changes(project, state, close, records))
    if not changes:
        return ChangedSince()
    wanted = close.reports or reported(project.manifest, state.builds, records)
    memo, asked = project.work_dir / f"{close.schema[:100]}.since", digest(close.seal, changes, wanted)
    if memo.exists() and (kept := json.loads(memo.read_bytes()))["asked"] == asked:
        return ChangedSince(**kept["found"])
    datasets = sorted({change.dataset for change in changes})
    behind = {one.name: builds_behind(state.builds, one) for one in records if one.name in wanted}
    reached = [name for name in behind if any(one.name in datasets for one in behind[name])]
    if most_rows is not None and sum(table["rows"] for table in close.tables) > most_rows:
        return ChangedSince(datasets, [], reached)
    with state.warehouse.scratch_space():
        again = _Again(project, state, close, datasets)
        again.compute({one.key: one for name in reached for one in behind[name]})
    tables, unknown = ([name for name in reached if name in names] for names in (again.other, again.unknown))
    write_whole(memo, to_json({"asked": asked, "found": (found := ChangedSince(datasets, tables, unknown))}))
    return found


class _Again:
    """The tables of a close, computed again from what is known now."""

    def __init__(self, project: ParsedProject, state: State, close: Close, datasets: Sequence[str]) -> None:
        self.project, self.state, self.cut, self.datasets = project, state, close.cut, datasets
        self.drifted = {one["name"] for one in close.drift if not one["same"]}
        self.other: dict[str, str] = {}  # by name, the rows of each that comes out differently
        self.unknown: set[str] = set()

    def compute(self, records: dict[str, Record]) -> None:
        builds = self.state.builds
        order = TopologicalSorter({key: [read.key for read in builds.inputs(one)] for key, one in records.items()})
        for record in (records[key] for key in order.static_order()):
            inputs = {read.name for read in builds.inputs(record)}
            try:
                if inputs & self.unknown:
                    self.unknown.add(record.name)
                elif record.name in self.datasets:
                    self._note(record, self._source(record))
                elif inputs & self.other.keys() and record.name not in self.drifted:
                    self._note(record, self._model(record, self.other))
                elif inputs & self.other.keys():  # its next run would not give it the rows of its full refresh
                    afresh = (self._model(record, given) for given in ({}, self.other))
                    self.unknown |= {record.name} if self._differ(record, *afresh) else set()
            except (Unrecoverable, EngineError):
                self.unknown.add(record.name)

    def _source(self, record: Record) -> str:
        if record.kind == "seed" and (now := Side(CURRENT, self.state).get(record.name)):
            return str(now.relation)
        store: Store | None = self.state.store(record) if record.contract else None
        if store:
            return f"({store.named(store.rows(self.cut, store.journal.position))})"
        nodes = (node for node in self.project.manifest.sources if node.name == record.name and not has_contract(node))
        if record.contract or (node := next(filter(is_in_place, nodes), None)) is None:
            raise Unrecoverable(f"{record.name} cannot be read at the cut")
        return str(node.relation)

    def _model(self, record: Record, other: Mapping[str, str]) -> str:
        hooks = record.pre_hooks or record.post_hooks or (record.copy_of and "hooks" in record.code)
        is_afresh = not record.keeps_history or (record.materialized == "incremental" and record.refresh_sql)
        if record.side_inputs or hooks or record.volatile or not is_afresh:
            raise Unrecoverable(f"{record.name} is more than its SQL")

        def given(one: Record) -> str | None:
            return None if one is record else other.get(one.name, str(one.relation))

        rows = self.state.computed_rows(record, given, lambda one: self.state.repeatable(one.afresh))
        return str(self.state.warehouse.scratch(Native(f"select * from {rows} as t")))

    def _note(self, record: Record, rows: str) -> None:
        if self._differ(record, str(record.relation), rows):
            self.other[record.name] = rows

    def _differ(self, record: Record, *tables: str) -> bool:
        warehouse, names = self.state.warehouse, quote_all(column.name for column in record.columns)
        before, after = (f"select {names} from {table} as t" for table in tables)
        if not warehouse.query(f"select 1 as one from ({differing_rows(before, after, record.columns)}) as d limit 1"):
            return False
        return not (record.sql and differ_in_last_digits(warehouse, before, after, record.columns))
