"""Takes erased keys out of files. Their lines are left blank, so that every other record keeps its line number."""

import dataclasses
import datetime as dt
import shutil
from pathlib import Path
from typing import Any

from breadcrumbs.deliveries.files.control import SUFFIXES
from breadcrumbs.deliveries.files.kept import hash_now, kept_name, kept_path, save
from breadcrumbs.deliveries.files.landing import file_hash
from breadcrumbs.deliveries.judge import Judge
from breadcrumbs.deliveries.refusal import Refusal
from breadcrumbs.deliveries.staging.raw import Parts, raw_files
from breadcrumbs.deliveries.values import spellings
from breadcrumbs.parsed import ParsedProject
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
            step, found = f"scrub {kept_name(project, file)}", file_hash(copy)
            is_ours = found in (hash_now(file), *(progress.done.get(step, ()) if progress else ()))
            try:
                partial = _without_erased(store, copy)
            except Refusal as refusal:
                missed.append(f"{copy} could not be searched for erased keys: {refusal}")
                partial = None
            if partial:
                earlier, found = found, file_hash(partial)
                if progress and is_ours:
                    progress.record(step, [earlier, found])
                partial.replace(copy)
                save(project, file)
            if is_ours and found != file["sha256"]:  # a copy that was altered goes on showing it
                twin = project.landing / delivery.dataset / file["name"]
                if twin.is_file() and file_hash(twin) in (file["sha256"], hash_now(file)):
                    shutil.copyfile(copy, partial := twin.with_name(f".{twin.name}"))
                    partial.replace(twin)
                file = {**file, "kept_sha256": found}
        files.append(file)
    return files, missed


def _without_erased(store: Store, path: Path) -> Path | None:
    """Writes the file again beside itself, if it holds an erased key."""
    parts, lines = erased_lines(store, path)
    if not lines:
        return None
    partial = path.with_name(f".{path.name}")
    partial.unlink(missing_ok=True)
    parts.readers[path.name].copy_without(lines, partial)
    partial.chmod(0o440)
    return partial


def erased_lines(store: Store, path: Path) -> tuple[Parts, list[int]]:
    # Only the key is asked for, since the file may be older than the contract's other columns.
    contract, warehouse = store.contract, store.warehouse
    unasked: dict[str, Any] = {"mode": "snapshot", "lineage": None, "required": (), "rules": {}, "filter": None}
    terms = contract.terms.model_copy(update=unasked)
    keys_only = dataclasses.replace(contract, columns=tuple(contract.key_fields), terms=terms)
    parts = Parts(keys_only, {path.name: path}, dt.date.min)
    with raw_files(warehouse, parts) as raw:
        judge, styles = Judge(warehouse, keys_only, raw), spellings.stated_styles(keys_only)
        if spellings.open_to_evidence(keys_only):
            styles |= spellings.shown_styles(warehouse, keys_only, judge.typed(styles))
        rows = warehouse.query(f"select distinct line from {judge.typed(styles)} as t where {forgotten(store).either}")
    return parts, sorted(row["line"] for row in rows)
