"""Takes erased keys out of files. Their lines are left blank, so that every other record keeps its line number."""

import dataclasses
import datetime as dt
import shutil
import tempfile
from pathlib import Path, PurePath
from typing import Any

from breadcrumbs.deliveries.files.control import SUFFIXES
from breadcrumbs.deliveries.files.kept import content_hash, hash_now, is_compressed, kept_name, kept_path, save
from breadcrumbs.deliveries.files.landing import file_hash
from breadcrumbs.deliveries.files.packing import Source, copy_replacing, is_zip, members, open_bytes
from breadcrumbs.deliveries.judge import Judge
from breadcrumbs.deliveries.readers.base import Reader
from breadcrumbs.deliveries.reading import Habits, Reading
from breadcrumbs.deliveries.refusal import Refusal
from breadcrumbs.deliveries.staging.raw import Parts, raw_files
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.history.contract import plain_name
from breadcrumbs.state.history.keys import forgotten
from breadcrumbs.state.history.store import Store
from breadcrumbs.state.ledger.erasures import Progress
from breadcrumbs.state.ledger.journal import Delivery


def scrub_delivery(
    project: ParsedProject, store: Store, delivery: Delivery, progress: Progress | None = None
) -> tuple[list[dict[str, Any]], list[str]]:
    """Scrubs the kept copies, and their twins in the landing folder. Returns the files, and what could not be read.

    `progress` gets each copy's new hash before the copy is replaced, so that a kill is not taken for an alteration.
    """
    files, missed = [], []
    for file in delivery.files:
        if file.get("kept") and (copy := kept_path(project, file)).exists() and not file["name"].endswith(SUFFIXES):
            step, found = f"scrub {kept_name(project, file)}", content_hash(file, copy)
            is_ours = found in (hash_now(file), *(progress.done.get(step, ()) if progress else ()))
            try:
                partial = _without_erased(store, copy, delivery)
            except Refusal as refusal:
                missed.append(f"{copy} could not be searched for erased keys: {refusal}")
                partial = None
            if partial:
                earlier, found = found, content_hash(file, partial)
                if progress and is_ours:
                    progress.record(step, [earlier, found])
                partial.replace(copy)
                save(project, file)
            if is_ours and found != file["sha256"]:  # a copy that was altered goes on showing it
                twin = project.landing / delivery.dataset / file["name"]
                if twin.is_file() and file_hash(twin) in (file["sha256"], hash_now(file)):
                    partial = twin.with_name(f".{twin.name}")
                    with open_bytes(copy) if is_compressed(file) else copy.open("rb") as old, partial.open("wb") as new:
                        shutil.copyfileobj(old, new)
                    partial.replace(twin)
                file = {**file, "kept_sha256": found}
        files.append(file)
    return files, missed


def _without_erased(store: Store, path: Path, delivery: Delivery) -> Path | None:
    """Writes the file again beside itself, if it holds an erased key."""
    if not (found := erased_lines(store, path, delivery)):
        return None
    partial = path.with_name(f".{path.name}")
    partial.unlink(missing_ok=True)
    if is_zip(path):
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
            copies = {name: Path(folder, f"{n}{PurePath(name).suffix}") for n, name in enumerate(found)}
            for name, (reader, lines) in found.items():
                reader.copy_without(lines, copies[name])
            copy_replacing(path, partial, copies)
    else:
        [(reader, lines)] = found.values()
        reader.copy_without(lines, partial)
    partial.chmod(0o440)
    return partial


def erased_lines(store: Store, path: Path, delivery: Delivery | None = None) -> dict[str, tuple[Reader, list[int]]]:
    """Finds the lines that have an erased key, in a file or in each file of a zip. Those with none are left out."""
    inside: dict[str, Source] = {**members(path, store.contract.terms.marker)} if is_zip(path) else {path.name: path}
    was_read = delivery and delivery.recorded_in
    found = {
        name: _search(store, name, source, Reading.of(delivery) if delivery and was_read else None)
        for name, source in inside.items()
        if not name.endswith(SUFFIXES)
    }
    return {name: (reader, lines) for name, (reader, lines) in found.items() if lines}


def _search(store: Store, name: str, source: Source, reading: Reading | None) -> tuple[Reader, list[int]]:
    """Reads a file's keys as they were loaded or, if they never were, as they would be."""
    # Only the key is asked for, since the file may be older than the contract's other columns.
    contract, warehouse = store.contract, store.warehouse
    unasked: dict[str, Any] = {"mode": "snapshot", "lineage": None, "required": (), "rules": {}, "filter": None}
    terms = contract.terms.model_copy(update=unasked | {"order_by": ()})
    keys_only = dataclasses.replace(contract, columns=tuple(contract.key_fields), terms=terms)
    parts = Parts(keys_only, {name: source}, dt.date.min, is_literal=bool(reading and reading.is_literal))
    with raw_files(warehouse, parts) as raw:
        judge = Judge(warehouse, keys_only, raw)
        habits = None if reading else Habits.of(store.journal.tags(contract.dataset).values())
        typed = judge.typed(judge.spelt(store.key_slots, habits, reading).styles)
        rows = warehouse.query(f"select distinct line from {typed} as t where {forgotten(store).either}")
    reader, types = parts.readers[name], {plain_name(one.header or one.name): one.type for one in contract.columns}
    reader.types = {at: types[plain] for at, plain in enumerate(map(plain_name, reader.headers)) if plain in types}
    return reader, sorted(row["line"] for row in rows)
