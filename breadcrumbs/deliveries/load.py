"""Loads one delivery: keeps it, reads it, judges its records, decides whether it may go in, and commits."""

import datetime as dt
import logging
import time
import uuid
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

from breadcrumbs.deliveries import tables
from breadcrumbs.deliveries.files import kept, landing
from breadcrumbs.deliveries.files.control import SUFFIXES, Control, read_control, wrong_totals
from breadcrumbs.deliveries.files.landing import Arrival
from breadcrumbs.deliveries.files.packing import lacking_parts
from breadcrumbs.deliveries.judge import Judge, Judged
from breadcrumbs.deliveries.misread import earlier_readings
from breadcrumbs.deliveries.reading import Habits, Reading, standing
from breadcrumbs.deliveries.refusal import MAX_FILE_BYTES, Refusal
from breadcrumbs.deliveries.removal.scrub import scrub_delivery
from breadcrumbs.deliveries.staging.opening import raw_of, sources_of
from breadcrumbs.deliveries.staging.raw import Raw, reading
from breadcrumbs.deliveries.tables import TableArrival
from breadcrumbs.deliveries.trailers.findings import RECORDS, wrong_count
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sql.text import Relation, literal
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.state.history.keys import forgotten, key_text
from breadcrumbs.state.history.mentions import said
from breadcrumbs.state.history.record import DeliveryComparison, compare
from breadcrumbs.state.history.restate import tag_of
from breadcrumbs.state.history.store import ORIGIN, Store, count_of, same_values
from breadcrumbs.state.history.writer import Writer
from breadcrumbs.state.ledger.journal import REPEATED, Delivery
from breadcrumbs.util import clock

log = logging.getLogger(__name__)

MOST_NAMED = 5  # of the trailers, in notes and reasons


def load_arrival(
    project: ParsedProject, writer: Writer, arrival: Arrival, run_id: str, *, is_known: bool = False
) -> Delivery | None:
    """Loads one arrival, or gives None if it has nothing new. If `is_known`, its bytes last came under its name."""
    if isinstance(arrival, TableArrival):
        return _load_from_table(project, writer, arrival, run_id)
    contract, listing = writer.store.contract, {"listing": arrival.listing} if arrival.listing else {}
    given = [tag for tag in writer.tags.values() if tag.date == arrival.date and tag.kind == "delivery"]
    last = max(given, key=lambda tag: tag.n, default=None)
    if is_known:
        last = writer.tags[[e.tag for e in writer.store.journal.of(contract.dataset) if e.name == arrival.name][-1]]
    if last and (is_known or (last.status in ("loaded", "held") and last.fingerprint == arrival.fingerprint)):
        log.info("%s has the same bytes as %s.", arrival.name, last.tag)
        writer.note(last.after(REPEATED, name=arrival.name, files=[file | listing for file in last.files]))
        writer.commit()
        return None
    delivery = begin(writer, arrival.date, run_id).but(name=arrival.name, fingerprint=arrival.fingerprint)
    paths = landing.files_of(arrival.path, contract.terms.marker) if arrival.path else {}
    files = [kept.describe(name, path) for name, path in paths.items()]
    if arrival.path and not writer.rehearsing and all(file["bytes"] <= MAX_FILE_BYTES for file in files):
        files, paths = kept.keep(project, delivery, paths)
        if landing.fingerprint([file["sha256"] for file in files]) != arrival.fingerprint:
            log.info("%s changed while it was copied, and waits for the next run.", arrival.name)
            for copy in paths.values():
                copy.unlink()
            return None
    watermark = max((dt.datetime.fromisoformat(file["modified"]) for file in files), default=None)
    return load(project, writer, delivery.but(files=[file | listing for file in files], watermark=watermark), paths)


def _load_from_table(project: ParsedProject, writer: Writer, arrival: TableArrival, run_id: str) -> Delivery | None:
    """Brings history into line with one delivery of a table. Other rows under a known name replace the earlier ones."""
    terms = writer.store.contract.terms
    earlier = [tag for tag in writer.tags.values() if tag.name == arrival.name and tables.is_from_table(tag)]
    loaded = [tag for tag in earlier if tag.status == "loaded"]
    if arrival.state == "doubled":
        why = f"{loaded[-1].tag} corrects it"
        log.warning("Warning: %s is withdrawn, since %s.", ", ".join(tag.tag for tag in loaded[:-1]), why)
        for tag in loaded[:-1]:
            writer.note(tag.after("withdrawn", status="withdrawn", why=why))
        writer.revise_for(writer.tags[loaded[0].tag])
        writer.commit()
        return None
    delivery = begin(writer, arrival.date, run_id).but(name=arrival.name, fingerprint=arrival.fingerprint)
    delivery = delivery.but(replaces=loaded[-1].tag if loaded and terms.mode == "changes" else None)
    same = loaded[-1] if arrival.state == "purged" else None
    if arrival.state == "present":
        candidates = {tag.tag: tag for tag in (*earlier[-1:], *loaded[-1:])}.values()
        same = next((tag for tag in candidates if _says_the_same(writer.store, tag, arrival)), None)
    # A held delivery that has left the table is in history alone, and a person decides on it.
    outdated = ("refused", "held") if arrival.state == "present" else ("refused",)
    for tag in earlier:
        if tag.status in outdated and tag is not same:
            why = "the sender purged it" if arrival.state == "purged" else "its rows in the table have changed since"
            writer.note(tag.after("rejected", status="rejected", why=why))
    if same:
        writer.note(same.after(REPEATED, fingerprint=arrival.fingerprint))
        writer.commit()
        return None
    if arrival.state == "present":
        return load(project, writer, delivery, {})
    reason = (
        f"the rows of {loaded[-1].tag} have left the table, and history still has them. If they were taken back, "
        f"`breadcrumbs withdraw {loaded[-1].tag}`; if purged, `breadcrumbs reject {delivery.tag}`, or set "
        f"`purged_after_days`; {tables.TRACK}"
    )
    writer.note(delivery.but(status="refused", reason=reason))
    return writer.commit()[delivery.tag]


def _says_the_same(store: Store, tag: Delivery, arrival: TableArrival) -> bool:
    """Whether the table's rows are the records that history has for the tag, where fingerprints cannot tell."""
    has_no_checksum = tag.fingerprint == tables.counted(tag.name, arrival.rows)
    if not (tag.recorded_in and tag.date):  # it was refused, so there is nothing to compare
        return has_no_checksum and (tag.status == "rejected" or tag.date is None)
    if tag.quarantined and tag.status in ("loaded", "held") and not has_no_checksum:
        return False  # the change may be to a record in quarantine
    warehouse, contract = store.warehouse, store.contract
    with suppress(Refusal), warehouse.scratch_space():
        with raw_of(store, tag, tag.date, {}) as raw:
            judge = Judge(warehouse, contract, raw, forgotten(store))
            judged = judge.judge(earlier=Reading.of(tag))
        if not tag.quarantined - tag.erased_quarantined <= judged.counts["bad"] <= tag.quarantined:
            return False
        now, then = judge.incoming(judged)[0], said(store, [tag], store.versions(store.journal.position), store.slots)
        alike = f"i.verb = s.verb and (i.verb <> 'upsert' or {same_values(contract.columns, 'i', 's')})"
        [counts] = warehouse.query(
            f"select (select count(*) from {now} as i) as in_table, (select count(*) from {then} as s) as in_history, "
            f"{count_of(alike)} as alike from {now} as i join {then} as s on {store.same_key('i', 's')}"
        )
        return len(set(counts.values())) == 1
    return False


def begin(writer: Writer, date: dt.date | None, run_id: str) -> Delivery:
    contract = writer.store.contract
    n = writer.store.journal.next_number(contract.dataset, date)
    delivery = Delivery(tag_of(contract, date, n), contract.dataset, date, n, "loaded")
    return delivery.but(run_id=run_id, step_id=str(uuid.uuid4()), loaded_at=clock.now())


def load(project: ParsedProject, writer: Writer, delivery: Delivery, paths: Mapping[str, Path]) -> Delivery:
    started = time.perf_counter()
    copied_now = [file for file in delivery.files if "kept" in file and delivery.event != "reloaded"]
    with kept.storing(project, copied_now, paths):
        try:
            delivery, found, rejects = _examine(project, writer, delivery, paths)
        except Refusal as refusal:
            delivery, found, rejects = delivery.but(status="refused", reason=str(refusal)), None, None
        read = time.perf_counter()
        if rejects:
            copied = {name: name for name in (*ORIGIN, "reasons", "record", "key_texts")}
            values = {"snapshot": literal(delivery.tag), **copied}
            writer.store.append("rejects", writer.position, values, str(rejects))
        if found:
            writer.enter(delivery, found)
        else:
            writer.note(delivery)
    gone = forgotten(writer.store)
    may_hold_erased = delivery.blocked or gone.blanked or (delivery.status == "refused" and gone.either != "false")
    if may_hold_erased and not writer.rehearsing:
        files, missed = scrub_delivery(project, writer.store, delivery)
        writer.amend(delivery.tag, files=files, notes=[*delivery.notes, *missed])
    writer.amend(delivery.tag, read_seconds=read - started, write_seconds=time.perf_counter() - read)
    return writer.commit()[delivery.tag]


def _examine(
    project: ParsedProject, writer: Writer, delivery: Delivery, paths: Mapping[str, Path]
) -> tuple[Delivery, DeliveryComparison, Relation | None]:
    """Reads the delivery and writes nothing to history, so that a refusal leaves no trace there."""
    store, contract, warehouse = writer.store, writer.store.contract, writer.store.warehouse
    if delivery.date is None:
        raise Refusal(
            f"{delivery.name} has no reporting date such as 2025-09-30; rename it, or use `breadcrumbs deliver`"
        )
    if (most := warehouse.can.most_columns) and len(contract.columns) > most:
        raise Refusal(f"its contract has {len(contract.columns):,} columns, and this engine loads at most {most}")
    origin = writer.tags.get(delivery.replaces or "") if delivery.event == "reloaded" else None
    thinned = origin if origin and kept.is_thinned(origin) else None  # so the sender's figures no longer hold
    control = _control(writer, delivery, paths)
    control = Control(replaces=control.replaces) if thinned else control
    delivery = delivery.but(replaces=delivery.replaces or control.replaces)
    others = [one for one in standing(writer.tags.values()) if thinned or one.tag != delivery.replaces]
    habits, as_before = Habits.of(others), Reading.of(thinned) if thinned and thinned.reading else None
    raw, judge, judged, rejects = _judge(store, delivery, paths, habits, as_before)
    if judged.spelt.undecided and (shown := earlier_readings(project, store, others, judged.spelt.undecided)):
        habits = Habits([*shown, *((one.tag, Reading.of(one)) for one in others)])
        raw, judge, judged, rejects = _judge(store, delivery, paths, habits, as_before)
    delivery = _counted(contract, delivery, raw, judged, control)
    doubts = [*lacking_parts(raw.readers), *judged.spelt.doubts, *judged.trailers.doubts[:MOST_NAMED]]
    doubts += [] if thinned else _against_the_sender(store, delivery, raw, judged, control)
    incoming, constants = judge.incoming(judged)
    found = compare(store, incoming, delivery, constants, null_keys=contract.terms.allow_empty_key)
    if found.outdated:
        told = f"changes that are older than one already loaded, and change nothing: {found.outdated:,}"
        delivery = delivery.but(notes=[*delivery.notes, told])
    doubts += _reasons_to_hold(contract, delivery, found) + _rows_lost(writer, delivery)
    if doubts and rejects:
        [top] = warehouse.query(
            "select reasons[1] as reason, min(file) as file, arg_min(line, {'f': file, 'l': line}) as line "
            f"from {rejects} group by reasons[1] order by count(*) desc, reason limit 1"
        )
        doubts.append(f"the commonest fault, first on line {top['line']} of {top['file']}: {top['reason']}")
    return delivery.but(status="held" if doubts else "loaded", reason="; ".join(doubts)), found, rejects


def _judge(
    store: Store, delivery: Delivery, paths: Mapping[str, Path], habits: Habits, as_before: Reading | None
) -> tuple[Raw, Judge, Judged, Relation | None]:
    assert delivery.date
    with raw_of(store, delivery, delivery.date, paths) as raw:
        judge = Judge(store.warehouse, store.contract, raw, forgotten(store))
        judged = judge.judge(habits, as_before)
        return raw, judge, judged, judge.quarantined(judged, key_text(store)) if judged.counts["bad"] else None


def _control(writer: Writer, delivery: Delivery, paths: Mapping[str, Path]) -> Control:
    control = Control()
    for name, path in sources_of(writer.store.contract, delivery, paths).items():
        if name.endswith(SUFFIXES):
            with reading(name) if name not in paths else nullcontext():
                control = read_control(path)
            break
    if control.replaces:
        replaced = writer.tags.get(control.replaces)
        if not (replaced and replaced.date == delivery.date and replaced.kind == "delivery"):
            raise Refusal(f"it says that it replaces {control.replaces}, which is not a delivery for {delivery.date}")
    return control


def _against_the_sender(store: Store, delivery: Delivery, raw: Raw, judged: Judged, control: Control) -> list[str]:
    """Refuses a delivery that its control file or its trailers contradict, or gives reasons to hold it."""
    contract, trailers = store.contract, judged.trailers
    if control.rows is not None and control.rows not in (delivery.records, delivery.records - _size(trailers.doubted)):
        raise Refusal(wrong_count(delivery.records, f"{control.rows:,}", "the sender"))
    if trailers.wrong_counts:
        raise Refusal("; ".join(trailers.wrong_counts[:MOST_NAMED]))
    doubts = wrong_totals(store.warehouse, contract, control, judged.rows) + trailers.wrong_totals[:MOST_NAMED]
    if doubts and not delivery.quarantined:  # otherwise the gap may be in quarantine, and a person decides
        raise Refusal("; ".join(doubts))
    is_vouched_for = (
        control.rows is not None or control.totals or (raw.readers and trailers.checked.keys() >= raw.readers.keys())
    )
    if contract.terms.control == "required" and not (is_vouched_for or doubts or trailers.doubts):
        raise Refusal(f"the contract requires a row count or totals, in {delivery.name}{SUFFIXES[0]} or in a trailer")
    return doubts + ([trailers.missing] if trailers.missing and not is_vouched_for else [])


def _size(lines: Mapping[str, list[int]]) -> int:
    return sum(map(len, lines.values()))


def _counted(contract: Contract, delivery: Delivery, raw: Raw, judged: Judged, control: Control) -> Delivery:
    counts, trailers = judged.counts, judged.trailers
    notes = [f"not in the contract, and not loaded: {', '.join(raw.undeclared)}"] if raw.undeclared else []
    if titles := sum(reader.titles for reader in raw.readers.values()):
        notes.append(f"rows above the header, not loaded: {titles}")
    notes += [note for reader in raw.readers.values() for note in reader.notes][:MOST_NAMED]
    notes += [*judged.spelt.notes, *trailers.notes[-MOST_NAMED:]]
    if counts["trailer"] > min(len(trailers.notes), MOST_NAMED):
        notes.append(f"trailers and total rows in all: {counts['trailer']:,}")
    if counts["superseded"]:
        notes.append(f"changes that a later one to their key supersedes: {counts['superseded']:,}")
    # A trailer's figure is the delivery's only if every part has it.
    stated = {
        name: value
        for name, value in trailers.control.items()
        if all(name in trailers.checked.get(file, ()) for file in raw.readers)
    }
    stated |= control.totals | ({} if control.rows is None else {RECORDS: Decimal(control.rows)})
    personal = {field.name.lower() for field in contract.columns if field.pii}
    how = replace(
        judged.spelt.reading,
        trailers=trailers.lines,
        is_unclosed=bool(trailers.lines) and not trailers.closes,
        doubted=trailers.doubted,
        control={name: format(value, "f") for name, value in stated.items() if name.lower() not in personal},
        order_by=list(contract.terms.order_by),
    )
    return delivery.but(
        source=raw.rows - counts["blank"],
        good=counts["good"],
        quarantined=counts["bad"],
        dropped=sum(counts[verdict] for verdict in ("dropped", "blocked", "trailer", "superseded")),
        blocked=counts["blocked"],
        trailers=counts["trailer"],
        superseded=counts["superseded"],
        notes=notes,
        reading=how.recorded,
    )


def _reasons_to_hold(contract: Contract, delivery: Delivery, found: DeliveryComparison) -> list[str]:
    terms, reasons = contract.terms, []
    if terms.mode == "snapshot" and not delivery.records and terms.max_deleted < 1:
        reasons.append("it has a header and no records")
    shares = (
        (delivery.quarantined, delivery.records, "records are quarantined", "max_quarantined", terms.max_quarantined),
        (found.removed, found.before, "keys would be deleted", "max_deleted", terms.max_deleted),
    )
    for part, whole, what, setting, limit in shares:
        if part and part / whole > limit:
            reasons.append(f"{part:,} of {whole:,} {what} ({part / whole:.1%}; {setting} is {limit * 100:g}%)")
    return reasons + (["the contract requires approval"] if terms.approval == "required" else [])


def _rows_lost(writer: Writer, delivery: Delivery) -> list[str]:
    """Gives a reason to hold a correction from a table that is much shorter than before, as after half a purge."""
    terms, old = writer.store.contract.terms, writer.tags.get(delivery.replaces or "")
    if not (old and tables.is_from_table(delivery) and terms.mode == "changes"):
        return []
    if (lost := old.source - delivery.source) <= terms.max_deleted * old.source:
        return []
    return [
        f"{lost:,} of the {old.source:,} records of {old.tag} have left the table (max_deleted is "
        f"{terms.max_deleted * 100:g}%); accept this if they were taken back, or reject it if they were purged; "
        f"{tables.TRACK}"
    ]
