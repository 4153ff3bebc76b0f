"""Keeps a fixed copy of each delivered file. A load reads the copy, so the ledger's hash is of the bytes loaded.

A text file is kept compressed, as `NAME.zst`. Every hash is of its content, so it is that of the file as it was sent.
"""

import atexit
import datetime as dt
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from breadcrumbs.deliveries.files.control import SUFFIXES
from breadcrumbs.deliveries.files.landing import file_hash
from breadcrumbs.deliveries.files.packing import CHUNK, ZSTD, open_bytes
from breadcrumbs.deliveries.files.remote import remote_at
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.ledger.journal import Delivery

BLOCK_BYTES = 4096  # a file takes up this much of a disk, however small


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
    """Copies the files. Returns their descriptions for the ledger, and plain copies that are for `storing`."""
    from breadcrumbs.deliveries.readers import TEXT_FORMATS  # brings Arrow

    folder = Path(delivery.dataset, f"{delivery.date}_{delivery.n}_{delivery.fingerprint[:12]}")
    described, copies = [], {}
    for name, path in files.items():
        is_text = path.suffix.lower() in TEXT_FORMATS and not name.endswith(SUFFIXES) and name + ZSTD not in files
        place = folder / (name + ZSTD if is_text and path.stat().st_size > BLOCK_BYTES else name)
        copy = copies[name] = kept_root(project) / folder / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.unlink(missing_ok=True)  # left by a load that was killed
        shutil.copyfile(path, copy)
        copy.chmod(0o440)
        kept = {"bytes": copy.stat().st_size, "sha256": file_hash(copy), "kept": place.as_posix()}
        described.append(describe(name, path) | kept | {"kept_by": project.target})
    return described, copies


@contextmanager
def storing(project: ParsedProject, files: Sequence[Mapping[str, Any]], copies: Mapping[str, Path]) -> Iterator[None]:
    """Compresses new copies and forces them to disk, while the load reads them.

    The ledger must not name one that a power cut could still take.
    """
    places = {copies[file["name"]]: kept_root(project).parent / kept_name(project, file) for file in files}
    try:
        with ThreadPoolExecutor(1) as beside:
            stored = [beside.submit(_store, copy, place) for copy, place in places.items()]
            yield
        for one, file in zip(stored, files, strict=True):
            one.result()
            save(project, file)
    finally:
        for copy in places.keys() - places.values():
            copy.unlink()


def _store(copy: Path, place: Path) -> None:
    if place != copy:
        place.unlink(missing_ok=True)
        with copy.open("rb") as plain, open_bytes(place, "w") as compressed:
            shutil.copyfileobj(plain, compressed, 4 * CHUNK)
        place.chmod(0o440)
    with place.open("rb") as file:
        os.fsync(file.fileno())


def is_compressed(file: Mapping[str, Any]) -> bool:
    """Whether we compressed the copy. One that came compressed is kept as it came."""
    return file["kept"].endswith(file["name"] + ZSTD)


def content_hash(file: Mapping[str, Any], copy: Path) -> str:
    """Hashes what a copy of this file holds."""
    if not is_compressed(file):
        return file_hash(copy)
    digest = hashlib.sha256()
    try:
        with open_bytes(copy) as content:
            while chunk := content.read(CHUNK):
                digest.update(chunk)
    except OSError as error:
        if error.errno:
            raise
        return "damaged"
    return digest.hexdigest()


def is_thinned(delivery: Delivery) -> bool:
    """Whether an erasure has taken records out of its copies."""
    return any("kept_sha256" in file for file in delivery.files)


def kept_files(project: ParsedProject, delivery: Delivery) -> dict[str, Path]:
    return {file["name"]: kept_path(project, file) for file in delivery.files if file.get("kept")}


def hash_now(file: Mapping[str, Any]) -> str:
    """Gives the hash that a kept copy should have now. An erasure changes it."""
    return file.get("kept_sha256") or file["sha256"]


def hash_of_copy(project: ParsedProject, file: Mapping[str, Any]) -> str | None:
    """Hashes a kept copy, or gives None if it is gone."""
    path = kept_path(project, file)
    found = content_hash(file, path) if path.exists() else None
    if remote_at(project, project.settings.kept):
        path.unlink(missing_ok=True)  # all of them together may not fit on this machine
    return found


def is_intact(project: ParsedProject, file: Mapping[str, Any]) -> bool:
    """Whether a file's kept copy is there, as the ledger describes it."""
    return "kept" in file and hash_of_copy(project, file) == hash_now(file)
