"""Gathers from the ledger what the evidence says of a close, its tables and its deliveries."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import Any

from breadcrumbs.audit.close import chain_named
from breadcrumbs.audit.reports import reported
from breadcrumbs.deliveries.files.control import SUFFIXES, read_control
from breadcrumbs.deliveries.files.kept import hash_now, kept_path
from breadcrumbs.deliveries.files.landing import file_hash
from breadcrumbs.deliveries.reconcile import COUNTS
from breadcrumbs.deliveries.refusal import Refusal
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.evidence.contents import (
    CloseContents,
    DecisionEntry,
    DeliveryEntry,
    File,
    RestatedTable,
    ShownFigure,
    TableEntry,
)
from breadcrumbs.evidence.figures import figures_of
from breadcrumbs.evidence.personal import personal_parts
from breadcrumbs.evidence.restatement import Restatement
from breadcrumbs.evidence.statement import CloseStatement
from breadcrumbs.explain import open_workspace
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.questions.amounts import Place, find_amounts
from breadcrumbs.questions.changed_since import LaterChange, later_changes
from breadcrumbs.questions.sides import Side
from breadcrumbs.rows.recorded import State, source_of
from breadcrumbs.sql.text import Column, Relation
from breadcrumbs.state.catalog.code import UNPROVEN
from breadcrumbs.state.catalog.sealed_checksums import PREFIX, data_columns, rows_checksum, without_names
from breadcrumbs.state.history.contract import Contract, contracts
from breadcrumbs.state.ledger import journal
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.closes import Close, restated_by
from breadcrumbs.state.ledger.runs import find_run
from breadcrumbs.util import clock

LINE_COLUMNS = [
    Column("sk", "bigint"),
    Column("snapshot", "varchar"),
    Column("file", "varchar"),
    Column("line", "bigint"),
]
# What may rightly come out otherwise later, as when kept records expire or a contract is removed.
AS_SIGNED = ("engine", "settings", "lacking")
OF_A_TABLE, OF_A_DELIVERY = ("caveat", "key"), ("quarantine",)


class Gatherer:
    """Makes the contents of one close's evidence, with nothing withheld."""

    def __init__(
        self, project: ParsedProject, warehouse: Warehouse, chain: list[Close], *, with_data: bool = False
    ) -> None:
        self.project, self.warehouse, self.chain, self.with_data = project, warehouse, chain, with_data
        self.close, self.gaps = chain[-1], list[str]()
        workspace = open_workspace(project, warehouse)
        self.state = State(workspace, workspace.builds())
        self.builds, self.contracts = self.state.builds, contracts(project.manifest)
        self.records = {table["table"]: self._record(table["table"]) for table in self.close.tables}
        self._sources = [record for record in self.records.values() if record.kind == "source"]
        self._figures, self._lines_checksum = cache(self._read_figures), cache(self._read_lines)
        self._checksum, self._restated = cache(self._read_checksum), cache(self._compare)

    def contents(self, signed: CloseStatement | None = None, *, in_full: bool = True) -> CloseContents:
        """Gathers them for a new statement, or to be held against one. Not `in_full`, it leaves out the figures."""
        then = {table["table"]: table for table in signed.contents["tables"]} if signed else {}
        records = list(self.records.values())
        reports = self.close.reports or reported(self.project.manifest, self.builds, records)
        if signed:
            reports = {
                one.name: then[name]["reports"]
                for name, one in self.records.items()
                if then.get(name, {}).get("reports") is not None
            }
        deliveries, decisions = self._journal
        later = later_changes(self.project, self.state, self.close, records) if in_full else ()
        restated = reports if self.close.restates else ()
        contents = CloseContents(
            written_at=clock.now(),
            with_data=self.with_data,
            dialect=self.warehouse.dialect,
            engine=self.warehouse.version(),
            catalog=self.project.manifest.catalog,
            settings=self.close.settings or self.warehouse.settings.result_settings(self.project),
            entries=self.chain,
            withheld=[],
            tables=[
                self._table(name, reports.get(one.name), then.get(name), in_full) for name, one in self.records.items()
            ],
            deliveries=deliveries,
            decisions=decisions,
            later=list(map(_later, later)),
            gaps=self.gaps,
            lacking=self.gaps,
            restatement={name: self._restated(name) if in_full else None for name in restated},
            restated_by=restated_by(self.warehouse, self.close.name),
        )
        return _as_signed(contents, signed.contents) if signed else contents

    def personal(self, contents: CloseContents) -> set[str]:
        """Names the parts of the contents to withhold."""
        return personal_parts(self.state.workspace.mask, self.records, contents)

    @cached_property
    def _journal(self) -> tuple[list[DeliveryEntry], list[DecisionEntry]]:
        """The deliveries, captures and decisions as they were known at the close."""
        run, known = find_run(self.warehouse, self.close.run_id), journal.Journal.read(self.warehouse)
        if run is None:
            raise BreadcrumbsError(
                f"The ledger has lost the run {self.close.run_id}, which built this close."
                " Restore the ledger from a backup."
            )
        datasets = {record.name for record in self._sources}
        events = (
            one for one in known.of(None, run.position) if one.dataset in datasets and one.event != journal.REPEATED
        )
        before = journal.Journal(event for event in events if (event.date or run.cut) <= run.cut)
        delivered = [found for dataset in sorted(datasets) for found in self._deliveries(dataset, before)]
        captures = (one for source in self._sources for one in known.captures.of(source.history, source.captured))
        delivered += (self._capture(one) for one in captures if one.in_force)
        return delivered, [_decision(event) for event in before.entries if event.who]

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

    def _record(self, table: str) -> Record:
        record = self.builds.get(Relation(self.close.schema, table, self.project.manifest.catalog))
        if record is None:
            raise BreadcrumbsError(
                f"The ledger has lost the build of {self.close.schema}.{table}. Restore the ledger from a backup."
            )
        return record

    def _table(self, name: str, reports: list[str] | None, then: dict[str, Any] | None, in_full: bool) -> TableEntry:
        record = self.records[name]
        stored, visible = self.warehouse.describe(record.relation), {column.name.lower() for column in record.columns}
        figures = self._figures(name, reports is not None) if in_full else {}
        pii = self.builds.pii(record)
        return TableEntry(
            table=name,
            kind=record.kind,
            types=[column.type for column in stored],
            hidden=[column.name for column in stored if column.name.lower() not in visible],
            inputs=[read.relation.name for read in self.builds.inputs(record)],
            hooks=[*record.pre_hooks, *record.post_hooks],
            caveat=next(self._caveats(record), None),
            checksum=self._checksum(name),
            tags=list(record.verified_for),
            also_read=[read.relation.name for read in self.builds.inputs(record.but(inputs=record.side_inputs))],
            key=self._key(record),
            lines=self._lines_checksum(name),
            reports=reports,
            figures={place: figures.get(place) for place in sorted(map(int, then["figures"]))} if then else figures,
            personal=[n for n, c in enumerate(data_columns(self.warehouse, record.relation)) if c.name.lower() in pii],
        )

    def _key(self, record: Record) -> list[str]:
        return list(source_of(self.state, record).key) if record.kind == "source" else []

    def _read_checksum(self, name: str) -> str:
        sealed = next(table["checksum"] for table in self.close.tables if table["table"] == name)
        if sealed.startswith(PREFIX):
            return without_names(sealed)
        relation = self.records[name].relation
        return rows_checksum(self.warehouse, self.warehouse.name(relation), data_columns(self.warehouse, relation))[1]

    def lines(self, record: Record) -> str | None:
        """Writes a native table of the snapshot, file and line of each row of a source that has a contract."""
        if not (record.contract and (lines := source_of(self.state, record).lines)):
            return None
        sealed = f"select {self.warehouse.quote(record.hidden[0])} from {self.warehouse.name(record.relation)}"
        return f"(select * from {lines} as v where v.sk in ({sealed}))"

    def _read_lines(self, name: str) -> str | None:
        lines = self.lines(self.records[name])
        return lines and rows_checksum(self.warehouse, lines, LINE_COLUMNS)[1]

    @cached_property
    def _amounts(self) -> dict[Place, list[Place]]:
        return find_amounts(self.builds, list(self.records.values()))

    def _read_figures(self, name: str, is_reported: bool) -> dict[int, ShownFigure | None]:
        record = self.records[name]
        return figures_of(self.warehouse, record, self._amounts, self._key(record), is_reported=is_reported)

    def _compare(self, name: str) -> RestatedTable:
        old = chain_named(self.warehouse, self.close.restates or "")[0]
        sides = (Side(close.name, self.state, close.schema) for close in (old, self.close))
        return Restatement(next(sides), next(sides), self._amounts).table(name)

    def _caveats(self, record: Record) -> Iterator[str]:
        if record.volatile:
            yield f"it may differ from run to run: {record.volatile}"
        if record.keeps_history:
            yield f"its materialization ({record.materialized}) does more than store its SQL's rows"
        if record.copy_of and (unproven := record.code.get(UNPROVEN)):
            yield f"it was sealed as it stood, and {unproven}"
        copied_with_hooks = record.copy_of and record.code.keys() & {"hooks", "materialization"}
        if record.pre_hooks or record.post_hooks or copied_with_hooks:
            yield "it has hooks, which were not run"
        for read in self.builds.inputs(record):
            if read.relation.schema != record.relation.schema:
                yield f"it reads {read.relation.label}, which is outside the close"

    def _deliveries(self, dataset: str, known: journal.Journal) -> Iterator[DeliveryEntry]:
        tags, contract = known.tags(dataset), self.contracts.get(dataset)
        if tags and contract is None:
            self.gaps.append(f"{dataset} no longer has a contract, so its quarantined records are not listed.")
        quarantine = self._quarantine(contract) if tags and contract else {}
        for tag in tags.values():
            counts = {name: getattr(tag, name) for name in COUNTS}
            yield DeliveryEntry(
                tag=tag.tag,
                status=tag.status,
                reason="; ".join(filter(None, [tag.reason, *_of_the_dropped(tag)])),
                in_force=tag.tag in self.close.tags,
                files=[File(name=f["name"], bytes=f.get("bytes"), sha256=f.get("sha256")) for f in tag.files],
                counts=counts,
                control=dict(self._control(tag)),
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
        if not (beside := [file for file in tag.files if file["name"].endswith(SUFFIXES)]):
            yield from tag.reading.get("control", {}).items()  # from a trailer, or from within a zip
        for file in beside:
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


def _of_the_dropped(tag: journal.Delivery) -> Iterator[str]:
    kinds = {"trailers and total rows, which are not records": tag.trailers, "superseded changes": tag.superseded}
    yield from (f"of the dropped, {kind}: {count:,}" for kind, count in kinds.items() if count)


def _decision(event: journal.Delivery) -> DecisionEntry:
    what = event.status if event.event == "delivered" else event.event
    return DecisionEntry(tag=event.tag, event=what, who=event.who, why=event.why, at=event.known_at)


def _later(change: LaterChange) -> DecisionEntry:
    return DecisionEntry(tag=change.tag, event=change.event, who=change.who, why=change.why, at=change.at)


def _as_signed(contents: CloseContents, signed: dict[str, Any]) -> CloseContents:
    data = contents.model_dump(mode="json") | {name: signed[name] for name in AS_SIGNED}
    for kind, names in (("tables", OF_A_TABLE), ("deliveries", OF_A_DELIVERY)):
        for now, then in zip(data[kind], signed[kind], strict=False):
            now |= {name: then[name] for name in names}
    for now, then in zip(data["deliveries"], signed["deliveries"], strict=False):
        now["control"] = now["control"] or then["control"]  # blank, where its file is no longer kept
    return CloseContents.model_validate(data)
