"""Takes erased keys out of files. Their lines are left blank, so that every other record keeps its line number."""

import dataclasses
import datetime as dt
import shutil
from pathlib import Path
from typing import Any

from breadcrumbs.deliveries import spellings
from breadcrumbs.deliveries.control import SUFFIXES
from breadcrumbs.deliveries.judge import Judge
from breadcrumbs.deliveries.kept import hash_now, kept_path, save
from breadcrumbs.deliveries.landing import file_hash
from breadcrumbs.deliveries.raw import Parts, raw_files
from breadcrumbs.deliveries.refusal import Refusal
from breadcrumbs.history.keys import is_erased
from breadcrumbs.history.store import Store
from breadcrumbs.ledger.journal import Delivery
from breadcrumbs.parsed import ParsedProject


def scrub_delivery(project: ParsedProject, store: Store, delivery: Delivery) -> tuple[list[dict[str, Any]], list[str]]:
    """Scrubs the kept copies, and their twins in the landing folder. Returns the files, and what could not be read."""
    files, missed = [], []
    for file in delivery.files:
        if file.get("kept") and (copy := kept_path(project, file)).exists() and not file["name"].endswith(SUFFIXES):
            try:
                scrubbed = scrub_file(store, copy)
            except Refusal as refusal:
                missed.append(f"{copy} could not be searched for erased keys: {refusal}")
                scrubbed = False
            if scrubbed:
                save(project, file)
            if scrubbed or "kept_sha256" in file:
                twin = project.landing / delivery.dataset / file["name"]
                if twin.is_file() and file_hash(twin) in (file["sha256"], hash_now(file)):
                    shutil.copyfile(copy, partial := twin.with_name(f".{twin.name}"))
                    partial.replace(twin)
                file = {**file, "kept_sha256": file_hash(copy)}
        files.append(file)
    return files, missed


def scrub_file(store: Store, path: Path) -> bool:
    """Says whether the file held an erased key."""
    parts, lines = erased_lines(store, path)
    if lines:
        partial = path.with_name(f".{path.name}")
        partial.unlink(missing_ok=True)
        parts.readers[path.name].copy_without(lines, partial)
        partial.chmod(0o440)
        partial.replace(path)
    return bool(lines)


def erased_lines(store: Store, path: Path) -> tuple[Parts, list[int]]:
    # Only the key is asked for, since the file may be older than the contract's other columns.
    contract, warehouse = store.contract, store.warehouse
    terms = contract.terms.model_copy(update={"mode": "snapshot", "lineage": None})
    keys_only = dataclasses.replace(contract, columns=tuple(contract.key_fields), terms=terms)
    parts = Parts(keys_only, {path.name: path}, dt.date.min)
    with raw_files(warehouse, parts) as raw:
        judge, styles = Judge(warehouse, keys_only, raw), spellings.stated_styles(keys_only)
        if spellings.open_to_evidence(keys_only):
            styles |= spellings.shown_styles(warehouse, keys_only, judge.typed(styles))
        rows = warehouse.query(f"select distinct line from {judge.typed(styles)} as t where {is_erased(store)}")
    return parts, sorted(row["line"] for row in rows)
