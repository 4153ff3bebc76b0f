"""Finds the state that each source and each model with history of its own had at a cut, or refuses the cut."""

import datetime as dt
import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from breadcrumbs.audit.drift import find_drift
from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import has_contract, holds_history, is_in_place, source_options
from breadcrumbs.engines import Row, connect
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.runs.sources import observe
from breadcrumbs.runs.sources.track import tracking
from breadcrumbs.sql.capsule import dataset_of
from breadcrumbs.sql.text import literal, words_in
from breadcrumbs.state.catalog.code import PARTIAL, UNPROVEN
from breadcrumbs.state.ledger.builds import BUILDS, UNFINISHED, Record, key_of, latest_records
from breadcrumbs.state.ledger.journal import Journal
from breadcrumbs.state.ledger.runs import RUNS
from breadcrumbs.util import clock

DATED = re.compile(r"(\d{4}-\d\d-\d\d)#\d+$")
WAYS_OUT = (
    "Read one as it is now with --as-now NAME, choose a later cut, or seal what is reported now with `close NAME` and "
    "no --cut. With `track: true` in breadcrumbs.yml, each has a past from its next run on."
)


@dataclass
class Past:
    """What a replay takes from the ledger, by node id. Any other source is read as it is, and any other model built."""

    sources: dict[str, Record] = field(default_factory=dict)
    models: dict[str, Record] = field(default_factory=dict)  # whose rows are copied
    left_out: set[str] = field(default_factory=set)  # sources that have no past, and that no model reads
    as_now: list[str] = field(default_factory=list)  # names


def find_past(project: ParsedProject, request: Request, as_now: Collection[str] = ()) -> Past:
    """Finds each source's and model's state at the request's cut. Raises, writing nothing, if one has none."""
    with connect(project, read_only=True) as warehouse:
        finder = _Finder(Session(project, warehouse, request, writes=False), as_now)
        lacking = dict(finder.sources_without_a_past())
        models = dict(finder.models_without_a_state())
    unkept = {node: why for node, why in models.items() if node.kind != "snapshot"}
    lacking |= {node: why for node, why in models.items() if node not in unkept}
    for node, drift in zip(unkept, find_drift(project, list(unkept)), strict=True):
        if not drift.same:
            found = drift.note if drift.same is None else "it differs from its full refresh today"
            lacking[node] = f"{unkept[node]}, and {found}"
    if lacking:
        lines = "".join(f"\n  {node.name}: {why}." for node, why in lacking.items())
        known = f", as known at {request.known_at}," if request.known_at else ""
        raise BreadcrumbsError(f"The data of {request.cut}{known} cannot be had for:{lines}\n{WAYS_OUT}")
    return finder.past


class _Finder:
    """Chooses the past state of each source and model, and collects those that have none."""

    def __init__(self, draft: Session, as_now: Collection[str]) -> None:
        self.draft, self.manifest, self.warehouse = draft, draft.manifest, draft.warehouse
        self.cut, known_at = draft.run.cut, draft.request.known_at
        end_of_day = dt.datetime.combine(self.cut, dt.time.max)
        self.moment = min(end_of_day, known_at or end_of_day)
        self.as_now = {self._named(name) for name in as_now}
        self.past = Past(as_now=sorted(node.name for node in self.as_now))
        self.tags: dict[str, str] = {}  # by dataset, those of the cut
        self.unseen: list[Node] = []  # the sources that have none, for which no model is to be blamed

    def _named(self, name: str) -> Node:
        node = self.manifest.find(name)
        if not (holds_history(node) or is_in_place(node)):
            raise UsageError(
                "--as-now takes a source that is updated in place, an incremental model or a dbt snapshot. "
                f"{node.name} is none of those."
            )
        return node

    def sources_without_a_past(self) -> Iterator[tuple[Node, str]]:
        sources, read = self.draft.sources, self.draft.sources_read()
        sources.then = self.past.sources
        for node in self.manifest.sources:
            is_past = is_in_place(node) and node not in self.as_now and self.moment < clock.now()
            if is_past and (why := self._find_source(node)):
                self.past.left_out.add(node.id)
                if then := self.past.sources.pop(node.id, None):
                    self.tags |= {dataset_of(tag): tag for tag in then.verified_for}
                else:
                    self.unseen.append(node)
                yield from [(node, why)] if node in read else ()
            elif node in read:
                self.tags |= {dataset_of(tag): tag for tag in sources.ensure(node).verified_for}

    def _find_source(self, node: Node) -> str | None:
        """Notes a source's state at the cut, or says why that is not known."""
        then = self._last_read(node) or self._last_captured(node)
        if then and then.history:
            self.past.sources[node.id] = then
            return None
        if observe.version_of(self.warehouse, node):
            version = observe.version_known_at(self.warehouse, node, self.moment)
            if isinstance(version, str):
                return f"it was not tracked then, and {version}"
            tag = observe.version_tag(node.name, version)
            then = Record(node.name, "source", node.relation, "source", verified_for=(tag,), version=version)
        elif then is None:
            since = "its first capture is later" if tracking(self.draft.project, node) else "it is not tracked"
            return f"{since}, and no run had read it by then"
        elif not then.verified_for:
            return f"when it was last looked at by then, {then.reason}"
        elif source_options(node).fingerprint:
            return "it was not tracked then, and a declared fingerprint does not prove that it is unchanged"
        self.past.sources[node.id] = then
        is_same = self.draft.sources.ensure(node).verified_for == then.verified_for
        return None if is_same else "it was not tracked then, and has changed since"

    def _last_read(self, node: Node) -> Record | None:
        """Gives the source as this target's last run by then saw it. It did not report another target's capture."""
        if not self.draft.builds.records:
            return None
        target = f"target = {literal(self.draft.run.target)} and replay_schema is null"
        ours = f"run_id in (select run_id from {RUNS.relation(self.warehouse)} where {target})"
        entries = (
            f"model = {literal(node.name)} and kind = 'source' and recorded_at <= {literal(self.moment)} and {ours}"
        )
        last = self.warehouse.query(
            f"select seq, relation from {BUILDS.relation(self.warehouse)} where {entries} order by seq desc limit 1"
        )
        return self._entry(last[0]) if last else None

    def _last_captured(self, node: Node) -> Record | None:
        journal, known_at = Journal.read(self.warehouse).captures, self.draft.request.known_at
        known = journal.of(node.name, journal.position_at(known_at) if known_at else None)
        last = next((e for e in reversed(known) if e.in_force and e.date and e.date <= self.cut), None)
        record = Record(node.name, "source", node.relation, "source")
        return record.but(verified_for=(last.tag,), history=last.dataset, captured=last.position) if last else None

    def _entry(self, row: Row) -> Record:
        records, _ = latest_records(self.warehouse, f"relation = {literal(row['relation'])} and seq <= {row['seq']}")
        return records[row["relation"]]

    def models_without_a_state(self) -> Iterator[tuple[Node, str]]:
        for node in filter(holds_history, self.manifest.built):
            current = self.draft.builds.get(self.draft.locations.current(node))
            is_there = self.warehouse.exists(self.draft.locations.current(node))
            if node in self.as_now:
                if not (current and is_there):
                    raise BreadcrumbsError(f"{node.name} has not been built. Run `breadcrumbs run` first.")
                self.past.models[node.id] = current.but(history="", captured=0)
            elif any(self.manifest.is_before(source, node) for source in self.unseen):
                continue
            elif not (then := self._build_of_then(node)):
                # An incremental model that was never built has reported nothing, and has no history to lose.
                if is_there or node.kind == "snapshot":
                    yield node, "no build of it read the inputs of that cut"
            elif current and (lacking := self._wanted_since(node, then, current)):
                yield node, f"it had no column {', '.join(lacking)} then, which today's code reads"
            elif then.history or (current and is_there and self._is_as_left(then, current)):
                self.past.models[node.id] = then
            else:
                yield node, f"it was not tracked when the run {then.run_id} built it, and has been written since"

    def _wanted_since(self, node: Node, then: Record, current: Record) -> list[str]:
        """Names the columns that a model has gained since the cut, and that a later model or a test names."""
        gained = {c.name.lower() for c in current.columns} - {c.name.lower() for c in then.columns}
        later = self.manifest.downstream([node.id]) if gained else []
        records = (self.draft.builds.get(self.draft.locations.current(one)) for one in later if one.id != node.id)
        tests = (test for one in later for test in self.manifest.tests_over.get(one.id, ()))
        texts = [
            str(test.get("test_metadata", {}).get("kwargs", {}).values() or test.get("raw_code")) for test in tests
        ]
        return sorted(gained & words_in(" ".join([*texts, *(one.sql or "" for one in records if one)])))

    def _is_as_left(self, then: Record, current: Record) -> bool:
        rows = self.warehouse.value(f"select count(*) from {current.relation}")
        return current.finished and current.generation == then.generation and rows == then.row_count

    def _build_of_then(self, node: Node) -> Record | None:
        """Finds the last build by the cut that read the same inputs, or else the first since, as for a late file."""
        key = key_of(self.draft.locations.current(node))
        entries = BUILDS.read(self.warehouse, f"where relation = {literal(key)} order by seq")
        found, has_later_rows = None, False
        for entry in entries:
            state, is_later = json.loads(entry["state"]), entry["recorded_at"] > self.moment
            is_as_afresh = state.get("drift") is not None and not any(state["drift"].values())
            tags = (tag for tag in entry["verified_for"] if dataset_of(tag) not in self.past.as_now)
            dates = (match[1] for match in map(DATED.search, tags) if match)
            has_later_rows = (has_later_rows and not is_as_afresh) or max(dates, default="") > str(self.cut)
            if entry["action"] in UNFINISHED or (is_later and found):
                continue
            if self._read_the_same(node, entry["verified_for"], is_later) and not has_later_rows:
                found = entry
        record = self._entry(found) if found else None
        if record is None or not record.keeps_history or record.code.get(UNPROVEN) == PARTIAL:
            return None
        # Tracking may have been turned on while it still held those rows.
        states = (json.loads(entry["state"]) for entry in entries if entry["action"] not in UNFINISHED)
        kept = next((s for s in states if s["generation"] == record.generation and s.get("history")), None)
        return record if record.history or not kept else record.but(history=kept["history"], captured=kept["captured"])

    def _read_the_same(self, node: Node, tags: Collection[str], is_later: bool) -> bool:
        """Whether a build with these tags read the snapshots of the cut.

        A seed is code, and so is the choice of sources. A build after the cut must have had today's of both.
        """
        sources = [one for one in self.manifest.sources if self.manifest.is_before(one, node)]
        read = {dataset_of(tag): tag for tag in tags}
        for source in sources:
            may_differ = source.name not in read and not (is_later or has_contract(source))
            if read.get(source.name) != self.tags.get(source.name) and not may_differ:
                return False
        return not is_later or any(source.name in read for source in sources)
