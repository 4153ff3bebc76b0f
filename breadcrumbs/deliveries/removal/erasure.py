"""Erases one key: from history, quarantine and kept files, and from every delivery still to come.

The erasure is recorded before anything is removed, and each step can be done twice. So a killed one blocks the key
at once, and running it again finishes it.
"""

import dataclasses
import hashlib
import secrets
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from breadcrumbs.deliveries import tables
from breadcrumbs.deliveries.files import landing
from breadcrumbs.deliveries.files.kept import kept_name, kept_names, kept_path
from breadcrumbs.deliveries.files.remote import remote_at
from breadcrumbs.deliveries.kept_lines import KeptLines
from breadcrumbs.deliveries.refusal import Refusal
from breadcrumbs.deliveries.removal.scrub import erased_lines, scrub_delivery
from breadcrumbs.deliveries.values import spellings
from breadcrumbs.engines import Row, Warehouse
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sql.text import Relation, literal, quote
from breadcrumbs.state.history.capture_store import CaptureStore
from breadcrumbs.state.history.contract import Contract, find_contract
from breadcrumbs.state.history.keys import is_among, key_text
from breadcrumbs.state.history.mentions import said
from breadcrumbs.state.history.store import GOOD, POINTERS, Store, listed
from breadcrumbs.state.history.writer import Writer, writer
from breadcrumbs.state.ledger.erasures import ERASURES, Progress, erasures, keyed, redacted_columns
from breadcrumbs.util import clock
from breadcrumbs.util.jsontext import to_json


@dataclass(frozen=True)
class Erasure:
    """What erasing one key took out of a dataset's history, quarantine and kept files."""

    id: str
    dataset: str
    key: dict[str, Any] = field(repr=False)  # for reaching derived copies; never log or store it
    who: str
    why: str
    versions: int
    quarantined: int
    files: list[str] = field(default_factory=list)  # the kept copies that were rewritten
    unreached: list[str] = field(default_factory=list)
    redacted: list[str] = field(default_factory=list)  # the columns that were blanked, where the rows stay


@dataclass(frozen=True)
class Subject:
    """One key, and what history holds of it. Never log it."""

    key: dict[str, Any] = field(repr=False)
    text: str = field(repr=False)  # as `key_text` gives it
    sks: list[int]
    quarantined: dict[str, int]  # records, by tag

    @property
    def in_quarantine(self) -> str:
        return f"list_contains(key_texts, {literal(self.text)})"


def find_subject(store: Store, key: Sequence[str], *, absent: bool) -> Subject:
    """Looks a key up. Unless `absent`, it must be in history or quarantine, or have been erased before."""
    warehouse, dataset, position = store.warehouse, store.contract.dataset, store.journal.position
    subject = Subject(*_read_key(store, key), [], {})
    versions = f"select sk from {store.versions(position)} as v where {key_text(store)} = {literal(subject.text)}"
    bad = f"select snapshot, count(*) as n from {store.read('rejects', position)} as r where {subject.in_quarantine}"
    sks = [row["sk"] for row in warehouse.query(versions)]
    bad_of = {row["snapshot"]: row["n"] for row in warehouse.query(f"{bad} group by 1")}
    if not (sks or bad_of or absent or earlier_erasures(store, dataset, subject)):
        raise BreadcrumbsError(
            f"{dataset} has no such key in history or quarantine, and nothing was erased. "
            "To search the kept files and block the key all the same, add --even-if-absent."
        )
    return dataclasses.replace(subject, sks=sks, quarantined=bad_of)


def earlier_erasures(store: Store, dataset: str, subject: Subject) -> list[Row]:
    """Finds the ledger's records of this key's erasure."""
    found, keys = erasures(store.warehouse, dataset), store.warehouse.secrets.erasure_keys()
    is_among(store, found)  # which refuses where their key is missing
    salted = _salted(found[0]["salt"], subject) if found else ""
    return [row for row in found if row["digest"] in (salted, *(keyed(key, salted) for key in keys))]


def _salted(salt: str, subject: Subject) -> str:
    return hashlib.sha256((salt + subject.text).encode()).hexdigest()


def erase(
    project: ParsedProject,
    warehouse: Warehouse,
    dataset: str,
    key: Sequence[str],
    who: str,
    why: str,
    *,
    absent: bool = False,
    redacted: Sequence[str] = (),
    progress: Progress | None = None,
) -> Erasure:
    """Blocks a key, and takes it out of history, quarantine and kept files. `key` has one text for each part.

    With `absent`, a key that history lacks is blocked all the same. With `redacted` columns the subject's rows stay,
    and lose only those.
    """
    contract = find_contract(project.manifest, dataset)
    with writer(warehouse, contract, KeptLines(project)) as writing:
        store = writing.store
        subject = find_subject(store, key, absent=absent)
        counts = len(subject.sks), sum(subject.quarantined.values())
        erasure = Erasure(str(uuid.uuid4()), dataset, subject.key, who, why, *counts, redacted=list(redacted))
        erasure = record_erasure(project, store, erasure, subject)
        if not redacted:
            _account(writing, erasure, subject.sks, subject.quarantined)
        writing.commit()
        if redacted:
            _blank(store, subject, redacted)
        else:
            _delete(store, subject.sks, subject.in_quarantine)
    # Not within the writer's transaction, which would take back what `progress` records.
    with warehouse.scratch_space():
        store = Store.open(warehouse, contract)
        scrubbed = {
            tag: scrub_delivery(project, store, one, progress) for tag, one in store.journal.tags(dataset).items()
        }
    with writer(warehouse, contract, KeptLines(project)) as writing:
        erasure = _reach_files(project, writing, erasure, scrubbed)
        writing.commit()
    return erasure


def _read_key(store: Store, parts: Sequence[str]) -> tuple[dict[str, Any], str]:
    contract, fields = store.contract, store.contract.key_fields
    if len(parts) != len(fields):
        raise UsageError(
            f"The key of {contract.dataset} is ({', '.join(contract.key)}). Give --key once for each part."
        )
    given = dict(zip(contract.key, parts, strict=True))
    named = dict(part.split("=", 1) for part in parts if "=" in part)
    given = named if named.keys() == given.keys() else given
    texts = {f: f"cast({literal(given[f.name] or None)} as varchar)" for f in fields}
    is_native = isinstance(store, CaptureStore)  # its types are the engine's, and no file spelt its values
    typed = ", ".join(
        f"{f'try_cast({text} as {f.type})' if is_native else spellings.value(text, f, None)} as {f.slot}"
        for f, text in texts.items()
    )
    [row] = store.warehouse.query(f"select *, {key_text(store)} as key_text from (select {typed}) as k")
    for one in fields:
        if row[one.slot] is None and given[one.name]:
            raise UsageError(f"'{given[one.name]}' is not a {one.type}, as {one.name} is.")
    return {one.name: row[one.slot] for one in fields}, row["key_text"]


def record_erasure(project: ParsedProject, store: Store, erasure: Erasure, subject: Subject) -> Erasure:
    """Blocks the key. An earlier erasure of it that went as far stands, and gives its id."""
    warehouse = store.warehouse
    for first in earlier_erasures(store, erasure.dataset, subject):
        if redacted_columns(first) in ([], erasure.redacted):
            return dataclasses.replace(erasure, **{name: first[name] for name in ("id", "versions", "quarantined")})
    salt = next((row["salt"] for row in erasures(warehouse, erasure.dataset)), None) or secrets.token_hex(16)
    digest = keyed(project.erasure_keys(create=True)[0], _salted(salt, subject))
    columns = to_json(erasure.redacted) if erasure.redacted else None
    recorded = {"salt": salt, "digest": digest, "erased_at": clock.now(), "redacted": columns}
    ERASURES.widen(warehouse)
    ERASURES.append(warehouse, [vars(erasure) | recorded])
    return erasure


def _account(writing: Writer, erasure: Erasure, sks: Sequence[int], bad_of: dict[str, int]) -> None:
    """Moves the erased records into counts of their own, so that each delivery still adds up."""
    store, event = writing.store, f"erased {erasure.id}"
    if any(entry.event == event for entry in store.journal.of(erasure.dataset)):
        return
    versions = f"select * from {store.read('versions', store.journal.position)} as v where sk in ({listed([0, *sks])})"
    mentions = said(store, [tag for tag in writing.tags.values() if tag.recorded_in], f"({versions})")
    good = store.warehouse.query(f"select pos, count(*) as n from {mentions} as m where {GOOD} group by pos")
    good_at = {row["pos"]: row["n"] for row in good}
    for tag in list(writing.tags.values()):
        if tag.recorded_in in good_at or tag.tag in bad_of:
            erased_good = tag.erased_good + good_at.get(tag.recorded_in, 0)
            erased_bad = tag.erased_quarantined + bad_of.get(tag.tag, 0)
            writing.note(tag.after(event, erased_good=erased_good, erased_quarantined=erased_bad))


def _delete(store: Store, sks: Sequence[int], in_quarantine: str) -> None:
    warehouse = store.warehouse
    # Rows left by a killed load count for nothing, but may hold the key too.
    abandoned = f"not ({store.counted(store.journal.position)})"
    warehouse.delete(store.relation("rejects"), f"{in_quarantine} or {abandoned}")
    for kind in (POINTERS, "mentions", "ends", "versions"):  # versions last: they are how a second try finds the rest
        if warehouse.exists(store.relation(kind)):
            test = f"sk in ({listed([0, *sks])})"
            warehouse.delete(store.relation(kind), test if kind == POINTERS else f"{test} or {abandoned}")


def _blank(store: Store, subject: Subject, columns: Sequence[str]) -> None:
    """Blanks a subject's columns in history. A quarantined record goes whole, since any field may be personal."""
    warehouse, abandoned = store.warehouse, f"not ({store.counted(store.journal.position)})"
    homes = [home for name, some in store.layout.homes.items() if name.lower() in columns for home in some]
    declared = {column.name for column in store.columns("versions")}
    dropped = [column for column in warehouse.describe(store.relation("versions")) if column.name not in declared]
    for kind, names, test in (
        ("versions", [home.name for home in (*homes, *dropped)], f"sk in ({listed([0, *subject.sks])})"),
        ("rejects", ["record"], subject.in_quarantine),
    ):
        warehouse.delete(store.relation(kind), abandoned)
        blank_columns(warehouse, store.relation(kind), names, test)


def blank_columns(warehouse: Warehouse, table: Relation, names: Collection[str], test: str) -> None:
    """Sets some columns to NULL in the rows that meet a test."""
    if names:
        warehouse.execute(f"update {table} set {', '.join(f'{quote(name)} = null' for name in names)} where {test}")


def _reach_files(
    project: ParsedProject,
    writing: Writer,
    erasure: Erasure,
    scrubbed: Mapping[str, tuple[list[dict[str, Any]], list[str]]],
) -> Erasure:
    """Enters the scrubbed copies in the journal, and names the files that may still hold the key."""
    store, rewritten, unreached = writing.store, [], []
    for tag in list(writing.tags.values()):
        files, missed = scrubbed.get(tag.tag, (tag.files, []))
        unreached += missed
        if files != tag.files:
            rewritten += [new["kept"] for old, new in zip(tag.files, files, strict=True) if old != new]
            writing.note(tag.after("scrubbed", files=files))
    files = [file for tag in writing.tags.values() for file in tag.files if file.get("kept")]
    own = (name for name in kept_names(project) if name.startswith(f"{project.target}/{erasure.dataset}/"))
    unrecorded = sorted(set(own) - {kept_name(project, file) for file in files})
    strays = [kept_path(project, {"kept": name.partition("/")[2]}) for name in unrecorded]
    folder = project.landing / erasure.dataset
    waiting = landing.parts_of(folder, store.contract.terms.marker).values() if folder.is_dir() else ()
    for path in [*strays, *waiting]:
        try:
            if not path.name.endswith(landing.SUFFIXES) and erased_lines(store, path):
                unreached.append(f"{path} holds the key, and is not a loaded delivery's copy")
        except Refusal:
            unreached.append(f"{path} could not be searched")
    remote = {"the delivered files": project.settings.landing, "any earlier versions of files": project.settings.kept}
    unreached += [f"{what} in {place}" for what, place in remote.items() if remote_at(project, place)]
    unreached += _beyond_files(store.warehouse, store.contract)
    return dataclasses.replace(erasure, files=list(dict.fromkeys(rewritten)), unreached=list(dict.fromkeys(unreached)))


def _beyond_files(warehouse: Warehouse, contract: Contract) -> list[str]:
    source = contract.terms.from_table
    sender = [f"the table {tables.relation_of(source).label}, which the deliveries come from"] if source else []
    names = sorted(warehouse.names(ERASURES.relation(warehouse)))
    left = [f"{warehouse.ledger_schema}.{name}, a scratch table" for name in names if name.startswith("scratch_")]
    return [*sender, *left, warehouse.can.remnants]
