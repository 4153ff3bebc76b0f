"""Clears or names the files in which dbt, Dagster or we may have written one of the subject's values."""

import mmap
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from breadcrumbs.declared.settings import read_yaml
from breadcrumbs.deliveries.files.kept import kept_names, kept_root
from breadcrumbs.deliveries.files.packing import CHUNK, COMPRESSIONS, is_zip, members, open_bytes
from breadcrumbs.deliveries.refusal import Refusal
from breadcrumbs.engines import Warehouse
from breadcrumbs.erasure.values import pattern
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.ledger.journal import Journal

OVERLAP = 2**16  # between the pieces of a stream, so that a value is whole in one


def sweep_files(project: ParsedProject, dataset: str, values: Sequence[str], others: Sequence[Path]) -> Iterator[str]:
    """Deletes the caches and masks the logs that hold a value. Names any other file that does, in `others` too."""
    if not values:
        return
    sought = re.compile(pattern(values).encode() + b"|" + _as_written(values), re.IGNORECASE)
    declared = read_yaml(project.dir / "dbt_project.yml")
    target, logs = (
        project.dir / (os.environ.get(variable) or declared.get(setting) or default)
        for variable, setting, default in (
            ("DBT_TARGET_PATH", "target-path", "target"),
            ("DBT_LOG_PATH", "log-path", "logs"),
        )
    )
    work = project.work_dir
    caches = [target / "compiled", target / "run", target / "run_results.json", work / "parse", *work.glob("dbt-*")]
    caches += [target / "manifest.json", target / "partial_parse.msgpack", work / "graph.json"]
    folders = (target, logs, work, kept_root(project) / dataset, *others)
    # A DuckDB file may lie in dbt's folder. Its tables are searched instead, and opening it would drop its lock.
    database = (project.dir / Path(project.connection.get("path", "")).expanduser()).resolve()
    paths = {path for folder in folders for path in folder.rglob("*") if path.is_file()}
    for path in sorted(path for path in paths if path.resolve() not in (database, Path(f"{database}.wal"))):
        try:
            if not (_holds(path, sought) or (path.is_relative_to(kept_root(project)) and _packs(path, sought))):
                continue
            if any(path.is_relative_to(cache) for cache in caches):
                path.unlink()
            elif path.parent == logs and path.name.startswith("dbt.log"):
                path.write_bytes(sought.sub(b" [erased] ", path.read_bytes()))
            else:
                yield f"{path} holds a value of the subject's"
        except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile):
            yield f"{path} could not be searched or changed"


def _as_written(values: Sequence[str]) -> bytes:
    """Matches the values in the case that they have, which `IGNORECASE` does not cover beyond ASCII."""
    spellings = (cased for text in values if not text.isascii() for cased in (text, text.upper()))
    return b"|".join(re.escape(text.encode()) for text in spellings) or b"(?!)"


def _holds(path: Path, sought: re.Pattern[bytes]) -> bool:
    if not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return sought.search(content) is not None


def _packs(path: Path, sought: re.Pattern[bytes]) -> bool:
    """Searches the content of a compressed file or a zip."""

    def streams(content: IO[bytes]) -> bool:
        with content:
            text = b""
            while chunk := content.read(CHUNK):
                if sought.search(text := text[-OVERLAP:] + chunk):
                    return True
        return False

    if is_zip(path):
        try:
            members(path)
        except Refusal:  # it may unpack to anything
            raise OSError from None
        with zipfile.ZipFile(path) as archive:
            return any(streams(archive.open(one)) for one in archive.infolist())
    return path.suffix.lower() in COMPRESSIONS and streams(open_bytes(path))


def other_targets(project: ParsedProject, warehouse: Warehouse, dataset: str) -> list[str]:
    """Names the dbt targets in other databases into which this folder has loaded the dataset."""
    sharing = {file.get("kept_by") for entry in Journal.read(warehouse).of(dataset) for file in entry.files}
    targets = {parts[0] for name in kept_names(project) if (parts := name.split("/"))[1:2] == [dataset]}
    # A target whose copies have expired still has its folder.
    targets |= {folder.name for folder in kept_root(project).parent.glob("*") if (folder / dataset).is_dir()}
    return [
        f"the target {target} has loaded {dataset} too: erase the key there with --target {target}"
        for target in sorted(targets - sharing - {project.target})
    ]
