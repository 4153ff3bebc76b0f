"""Keeps a fixed copy of each delivered file. A load reads the copy, so the ledger's hash is of the bytes loaded."""

import datetime as dt
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from breadcrumbs.deliveries.landing import file_hash
from breadcrumbs.ledger.journal import Delivery
from breadcrumbs.parsed import ParsedProject


def kept_root(project: ParsedProject) -> Path:
    return project.dir / project.settings.kept / project.target


def kept_path(project: ParsedProject, file: Mapping[str, Any]) -> Path:
    """Targets may share history, and each keeps what it loaded. Format 1 did not say which that was."""
    return kept_root(project).with_name(file.get("kept_by", project.target)) / file["kept"]


def describe(name: str, path: Path) -> dict[str, Any]:
    stat = path.stat()
    modified = dt.datetime.fromtimestamp(stat.st_mtime, dt.UTC).replace(tzinfo=None)
    return {"name": name, "bytes": stat.st_size, "modified": modified.isoformat()}


def keep(project: ParsedProject, delivery: Delivery, files: Mapping[str, Path]) -> list[dict[str, Any]]:
    """Copies the files, and describes them for the ledger."""
    folder = Path(delivery.dataset, f"{delivery.date}_{delivery.n}_{delivery.fingerprint[:12]}")
    described = []
    for name, path in files.items():
        copy = kept_root(project) / folder / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)  # left by a load that was killed
        shutil.copyfile(path, copy)
        copy.chmod(0o440)
        kept = {"bytes": copy.stat().st_size, "sha256": file_hash(copy), "kept": (folder / name).as_posix()}
        described.append(describe(name, path) | kept | {"kept_by": project.target})
    return described


def kept_files(project: ParsedProject, delivery: Delivery) -> dict[str, Path]:
    return {file["name"]: kept_path(project, file) for file in delivery.files if file.get("kept")}


def flush(paths: Mapping[str, Path]) -> None:
    """The ledger must not name a copy that a power cut could still take."""
    for path in paths.values():
        with path.open("rb") as file:
            os.fsync(file.fileno())


def hash_now(file: Mapping[str, Any]) -> str:
    """What the kept copy should hash to: an erasure changes it."""
    return file.get("kept_sha256") or file["sha256"]


def is_intact(project: ParsedProject, file: Mapping[str, Any]) -> bool:
    """Whether a file's kept copy is there, as the ledger describes it."""
    return "kept" in file and (path := kept_path(project, file)).exists() and file_hash(path) == hash_now(file)
