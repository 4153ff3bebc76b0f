"""Gathers from the ledger what the evidence says of a close, its tables and its deliveries."""

import dataclasses
from collections.abc import Iterator

from breadcrumbs.declared.options import has_contract, is_in_place
from breadcrumbs.deliveries.files.control import SUFFIXES, read_control
from breadcrumbs.deliveries.files.kept import hash_now, kept_path
from breadcrumbs.deliveries.files.landing import file_hash
from breadcrumbs.deliveries.reconcile import COUNTS
from breadcrumbs.deliveries.refusal import Refusal
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.evidence.contents import CloseContents, DecisionEntry, DeliveryEntry, File, TableEntry
from breadcrumbs.masking.constants import constants_of
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.sql.text import Relation, quote
from breadcrumbs.state.catalog.builds import Builds, builds_behind
from breadcrumbs.state.catalog.checksums import NUMBER
from breadcrumbs.state.catalog.code import UNPROVEN
from breadcrumbs.state.history.capture_store import CaptureStore
from breadcrumbs.state.history.contract import Contract, contracts
from breadcrumbs.state.ledger import journal
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.closes import Close
from breadcrumbs.state.ledger.runs import find_run
from breadcrumbs.util import clock

WITHHELD = "(withheld, since it may quote personal data)"


class Gatherer:
    """Makes the contents of one close's evidence."""

    def __init__(self, project: ParsedProject, warehouse: Warehouse, chain: list[Close], *, with_data: bool) -> None:
        self.project, self.warehouse, self.chain, self.with_data = project, warehouse, chain, with_data
        self.close, self.gaps = chain[-1], list[str]()
        self.builds = Builds.for_showing(warehouse, project.manifest)
        self.contracts = contracts(project.manifest)
        self.records = {table["table"]: self._record(table["table"]) for table in self.close.tables}

    def contents(self) -> CloseContents:
        run, known = find_run(self.warehouse, self.close.run_id), journal.Journal.read(self.warehouse)
        if run is None:
            raise BreadcrumbsError(f"The ledger has lost the run {self.close.run_id}, which built this close.")
        sources = [record for record in self.records.values() if record.kind == "source"]
        datasets = {record.name for record in sources}
        events = [
            event
            for event in known.of(None)
            if event.dataset in datasets and event.event != journal.REPEATED and (event.date or run.cut) <= run.cut
        ]
        before = journal.Journal(event for event in events if event.position <= run.position)
        withheld = [] if self.with_data else [name for name, record in self.records.items() if self._is_private(record)]
        # Such SQL may have named columns after what it read, and later models pass the names on.
        unnamed = {one.relation.name for one in self.records.values() if self._rests_on(one, withheld)}
        if not self.with_data:
            withheld += [name for name, one in self.records.items() if name not in withheld and self._quotes_pii(one)]
        delivered = (found for dataset in sorted(datasets) for found in self._deliveries(dataset, before))
        captures = (one for source in sources for one in known.captures.of(source.history, source.captured))
        return CloseContents(
            written_at=clock.now(),
            with_data=self.with_data,
            dialect=self.warehouse.dialect,
            engine=self.warehouse.version(),
            catalog=self.project.manifest.catalog,
            settings=self.warehouse.settings.result_settings(self.project),
            entries=[_redacted(entry, withheld, unnamed) for entry in self.chain],
            withheld=withheld,
            tables=[self._table(record, name in withheld) for name, record in self.records.items()],
            deliveries=[*delivered, *(self._capture(one) for one in captures if one.in_force)],
            decisions=[_decision(event) for event in before.entries if event.who],
            later=[_decision(event) for event in events if event.position > run.position]
            + list(self._changes_since(sources, known)),
            gaps=self.gaps,
        )

    def _capture(self, capture: journal.Delivery) -> DeliveryEntry:
        return DeliveryEntry(
            tag=capture.tag,
            status=f"{journal.CAPTURED} on {capture.known_at:%Y-%m-%d %H:%M:%S} UTC",
            reason="; ".join(capture.notes),
            in_force=capture.tag in self.close.tags,
            files=[],
            counts={name: getattr(capture, name) for name in COUNTS},
            control={},
            quarantine=[],
        )

    def _changes_since(self, sources: list[Record], known: journal.Journal) -> Iterator[DecisionEntry]:
        """Lists every change to a table since the close. Its rows have no reporting date, so any may concern it."""
        draft = Session(self.project, self.warehouse, Request(cut=self.close.cut), writes=False)
        nodes = {node.name: node for node in self.project.manifest.sources if not has_contract(node)}
        for source in (source for source in sources if not source.contract):
            later = [
                one for one in known.captures.of(source.history) if one.in_force and one.position > source.captured
            ]
            for one in later:
                counts = f"{one.added:,} rows added, {one.changed:,} changed, {one.removed:,} removed"
                yield DecisionEntry(
                    tag=one.tag, event=f"{journal.CAPTURED}: {counts}", who=None, why=None, at=one.known_at
                )
            if (node := nodes.get(source.name)) is None:
                self.gaps.append(f"{source.name} is no longer such a source, so whether it has changed is not known.")
                continue
            draft.sources.then = {} if is_in_place(node) else {node.id: source}
            if draft.sources.ensure(node).verified_for != ((later[-1].tag,) if later else source.verified_for):
                since = "its last capture" if source.history else "the close"
                yield DecisionEntry(
                    tag=source.name, event=f"its table has changed since {since}", who=None, why=None, at=None
                )

    def _record(self, table: str) -> Record:
        record = self.builds.get(Relation(self.close.schema, table, self.project.manifest.catalog))
        if record is None:
            raise BreadcrumbsError(f"The ledger has lost the build of {self.close.schema}.{table}.")
        return record

    def _is_private(self, record: Record) -> bool:
        """Says whether a model's SQL or its columns' names may hold a personal value."""
        if self.builds.pivots_on_pii(record):
            return True
        reads = self.builds.inputs(record.but(inputs=record.jinja_reads))
        if not record.code:  # format 1 did not watch Jinja
            named = (record.sql or "").lower()
            reads = [read for read in self.builds.inputs(record) if read.relation.name.lower() not in named]
        behind = (one for read in reads for one in builds_behind(self.builds, read))
        return bool(record.sql) and any(map(self.builds.pii, behind))

    def _quotes_pii(self, record: Record) -> bool:
        return bool(constants_of(self.builds, [record]).personal)

    def _rests_on(self, record: Record, tables: list[str]) -> bool:
        return any(one.relation.name in tables for one in builds_behind(self.builds, record))

    def _table(self, record: Record, withheld: bool) -> TableEntry:
        stored, visible = self.warehouse.describe(record.relation), {column.name.lower() for column in record.columns}
        hooks = [*record.pre_hooks, *record.post_hooks]
        near_pii = any(map(self.builds.pii, (record, *self.builds.inputs(record))))  # a hook may name a person
        is_open = self.with_data or not (withheld or near_pii or record.environment or record.other_reads)
        return TableEntry(
            table=record.relation.name,
            kind=record.kind,
            types=[column.type for column in stored],
            hidden=[column.name for column in stored if column.name.lower() not in visible],
            inputs=[read.relation.name for read in self.builds.inputs(record)],
            hooks=hooks if is_open else [WITHHELD for _ in hooks],
            caveat=next(self._caveats(record), None),
            totals=self._totals(record) if record.kind == "source" else {},
        )

    def _caveats(self, record: Record) -> Iterator[str]:
        if record.volatile:
            yield f"it may differ from run to run: {record.volatile}"
        if record.keeps_history:
            yield f"its materialization ({record.materialized}) does more than store its SQL's rows"
        if record.copy_of and (unproven := record.code.get(UNPROVEN)):
            yield f"it was sealed as it stood, and {unproven}"
        copied_with_hooks = record.copy_of and record.code.keys() & {"hooks", "materialization"}
        if record.pre_hooks or record.post_hooks or copied_with_hooks:
            yield "it has hooks, which are not sealed and were not run"
        for read in self.builds.inputs(record):
            if read.relation.schema != record.relation.schema:
                yield f"it reads {read.relation.label}, which is outside the close"

    def _totals(self, source: Record) -> dict[str, str]:
        contract = (
            CaptureStore.of(self.warehouse, source).contract if source.history else self.contracts.get(source.name)
        )
        left_out = self.builds.pii(source) | {name.lower() for name in (contract.key if contract else ())}
        numbers = [c.name for c in source.columns if NUMBER.match(c.type) and c.name.lower() not in left_out]
        if not numbers:
            return {}
        sums = ", ".join(f"cast(sum({quote(name)}) as varchar) as c{n}" for n, name in enumerate(numbers))
        [found] = self.warehouse.query(f"select {sums} from {source.relation}")
        return {name: total or "0" for name, total in zip(numbers, found.values(), strict=True)}

    def _deliveries(self, dataset: str, known: journal.Journal) -> Iterator[DeliveryEntry]:
        tags, contract = known.tags(dataset), self.contracts.get(dataset)
        if tags and contract is None:
            self.gaps.append(f"{dataset} no longer has a contract, so its quarantined records are not listed.")
        quarantine = self._quarantine(contract) if tags and contract else {}
        pii = frozenset() if self.with_data else self.builds.pii_of_dataset(dataset)
        # A refusal may quote a first line that was taken for the header, and a hold a column's total.
        for tag in tags.values():
            counts = {name: getattr(tag, name) for name in COUNTS}
            yield DeliveryEntry(
                tag=tag.tag,
                status=tag.status,
                reason=WITHHELD if pii and tag.reason else tag.reason,
                in_force=tag.tag in self.close.tags,
                files=[File(name=f["name"], bytes=f.get("bytes"), sha256=f.get("sha256")) for f in tag.files],
                counts=counts,
                control={name: said for name, said in self._control(tag) if name.lower() not in pii},
                quarantine=quarantine.get(tag.tag, []),
            )

    def _quarantine(self, contract: Contract) -> dict[str, list[tuple[str, int]]]:
        found: dict[str, list[tuple[str, int]]] = {}
        if self.warehouse.exists(contract.quarantine):
            each = f"select snapshot, unnest(reasons) as reason from {contract.quarantine}"
            counted = f"select snapshot, reason, count(*) as n from ({each}) as q group by 1, 2 order by 3 desc, 2"
            for row in self.warehouse.query(counted):
                found.setdefault(row["snapshot"], []).append((row["reason"], row["n"]))
        return found

    def _control(self, tag: journal.Delivery) -> Iterator[tuple[str, str]]:
        for file in (file for file in tag.files if file["name"].endswith(SUFFIXES)):
            path = kept_path(self.project, file) if file.get("kept") else None
            if not (path and path.exists() and file_hash(path) == hash_now(file)):
                self.gaps.append(f"The control file of {tag.tag} is no longer kept as it came, and is not shown.")
                continue
            try:
                control = read_control(path)
            except Refusal:
                continue  # the delivery was refused for it
            yield from [] if control.rows is None else [("(records)", str(control.rows))]
            yield from ((name, format(total, "f")) for name, total in control.totals.items())


def _decision(event: journal.Delivery) -> DecisionEntry:
    what = event.status if event.event == "delivered" else event.event
    return DecisionEntry(tag=event.tag, event=what, who=event.who, why=event.why, at=event.known_at)


def _redacted(entry: Close, withheld: list[str], unnamed: set[str]) -> Close:
    """Takes out the SQL of the withheld tables, and the columns' names from the checksums of the unnamed.

    Any variable may have been written into that SQL, so their values go with it.
    """
    tables = [
        table
        | ({"sql": None} if table["table"] in withheld else {})
        | ({"checksum": table["checksum"].partition(" of ")[0]} if table["table"] in unnamed else {})
        for table in entry.tables
    ]
    variables = dict.fromkeys(entry.variables, WITHHELD) if withheld else entry.variables
    return dataclasses.replace(entry, tables=tables, variables=variables)
