"""Keeps a fixed copy of each delivered file. A load reads the copy, so the ledger's hash is of the bytes loaded."""

import atexit
import datetime as dt
import os
import shutil
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from breadcrumbs.deliveries.files.landing import file_hash
from breadcrumbs.deliveries.files.remote import remote_at
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.ledger.journal import Delivery


def kept_root(project: ParsedProject) -> Path:
    """Gives the local folder of the target's copies. Those of a remote folder last only until the process ends."""
    is_remote = remote_at(project, project.settings.kept)
    return (_downloads(project.work_dir) if is_remote else project.dir / project.settings.kept) / project.target


@cache
def _downloads(work_dir: Path) -> Path:
    folder = tempfile.mkdtemp(prefix="kept-", dir=work_dir)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def kept_name(project: ParsedProject, file: Mapping[str, Any]) -> str:
    """Gives a copy's name in the kept folder, under the target that loaded it. Format 1 did not record that one."""
    return f"{file.get('kept_by', project.target)}/{file['kept']}"


def kept_path(project: ParsedProject, file: Mapping[str, Any]) -> Path:
    """Gives the local path of a copy, downloaded anew if it is remote. The file may be gone."""
    path = kept_root(project).parent / kept_name(project, file)
    if remote := remote_at(project, project.settings.kept):
        path.unlink(missing_ok=True)
        remote.download(kept_name(project, file), path)
    return path


def save(project: ParsedProject, file: Mapping[str, Any]) -> None:
    """Uploads what was written at `kept_path`, if the kept folder is remote."""
    if remote := remote_at(project, project.settings.kept):
        remote.upload(kept_name(project, file), kept_root(project).parent / kept_name(project, file))


def remove(project: ParsedProject, file: Mapping[str, Any]) -> None:
    (kept_root(project).parent / kept_name(project, file)).unlink(missing_ok=True)
    if remote := remote_at(project, project.settings.kept):
        remote.delete(kept_name(project, file))


def kept_names(project: ParsedProject) -> list[str]:
    """Lists every file in the folder, of all targets, as `kept_name` would give it."""
    if remote := remote_at(project, project.settings.kept):
        return sorted(remote.files(""))
    root = kept_root(project).parent
    return sorted(path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file())


def describe(name: str, path: Path) -> dict[str, Any]:
    stat = path.stat()
    modified = dt.datetime.fromtimestamp(stat.st_mtime, dt.UTC).replace(tzinfo=None)
    return {"name": name, "bytes": stat.st_size, "modified": modified.isoformat()}


def keep(
    project: ParsedProject, delivery: Delivery, files: Mapping[str, Path]
) -> tuple[list[dict[str, Any]], dict[str, Path]]:
    """Copies the files. Returns their descriptions for the ledger, and the copies."""
    folder = Path(delivery.dataset, f"{delivery.date}_{delivery.n}_{delivery.fingerprint[:12]}")
    described, copies = [], {}
    for name, path in files.items():
        copy = copies[name] = kept_root(project) / folder / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)  # left by a load that was killed
        shutil.copyfile(path, copy)
        copy.chmod(0o440)
        kept = {"bytes": copy.stat().st_size, "sha256": file_hash(copy), "kept": (folder / name).as_posix()}
        described.append(describe(name, path) | kept | {"kept_by": project.target})
        save(project, described[-1])
    return described, copies


def kept_files(project: ParsedProject, delivery: Delivery) -> dict[str, Path]:
    return {file["name"]: kept_path(project, file) for file in delivery.files if file.get("kept")}


def flush(paths: Mapping[str, Path]) -> None:
    """Forces the copies to disk, since the ledger must not name one that a power cut could still take."""
    for path in paths.values():
        with path.open("rb") as file:
            os.fsync(file.fileno())


def hash_now(file: Mapping[str, Any]) -> str:
    """Gives the hash that a kept copy should have now. An erasure changes it."""
    return file.get("kept_sha256") or file["sha256"]


def hash_of_copy(project: ParsedProject, file: Mapping[str, Any]) -> str | None:
    """Hashes a kept copy, or gives None if it is gone."""
    path = kept_path(project, file)
    found = file_hash(path) if path.exists() else None
    if remote_at(project, project.settings.kept):
        path.unlink(missing_ok=True)  # all of them together may not fit on this machine
    return found


def is_intact(project: ParsedProject, file: Mapping[str, Any]) -> bool:
    """Whether a file's kept copy is there, as the ledger describes it."""
    return "kept" in file and hash_of_copy(project, file) == hash_now(file)
