"""Checks a zip of evidence by itself: its hashes, its seals, its page and, where it has them, its rows and SQL."""

import hashlib
import json
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from jinja2 import UndefinedError

from breadcrumbs.engines.duckdb.locked_down import locked_down
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.evidence import archive as members
from breadcrumbs.evidence.archive import CONTENTS, MANIFEST, PAGE
from breadcrumbs.evidence.contents import CloseContents
from breadcrumbs.evidence.page import page_of, unproven
from breadcrumbs.evidence.perform import Performed, Performer
from breadcrumbs.state.ledger.closes import Close, seal_faults, seal_gaps


@dataclass
class Verification:
    """What checking a zip of evidence found."""

    sha256: str
    intact: bool = False
    faults: list[str] = field(default_factory=list)
    performed: bool = False  # stored SQL was run; `tables` says which
    complete: bool = False
    gaps: list[str] = field(default_factory=list)
    tables: list[Performed] = field(default_factory=list)
    close: dict[str, object] | None = None


def verify_evidence(path: Path, seal: str | None = None, seconds: float = 600) -> Verification:
    """Checks a zip, and that its close has the `seal` if one is given. No statement may take more than `seconds`."""
    with path.open("rb") as file:
        verdict = Verification(hashlib.file_digest(file, "sha256").hexdigest())
        try:
            _check(verdict, *_read_whole(file, path), seal, seconds)
        except BreadcrumbsError as error:
            verdict.faults.append(str(error))
    verdict.intact = not verdict.faults
    verdict.complete = verdict.intact and not verdict.gaps
    return verdict


def _read_whole(file: BinaryIO, path: Path) -> tuple[zipfile.ZipFile, dict[str, str]]:
    """Opens the zip and hashes every member. So an error after this is not the zip's."""
    try:
        archive = zipfile.ZipFile(file)
        names = members.bounded_names(archive, path.stat().st_size)
        if missing := [name for name in (MANIFEST, CONTENTS, PAGE) if name not in names]:
            raise BreadcrumbsError(f"The zip lacks {' and '.join(missing)}.")
        return archive, {name: members.member_hash(archive, name) for name in names}
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError, UnicodeDecodeError) as error:
        raise BreadcrumbsError(f"{path.name} cannot be read as a zip: {error}.") from None


def _check(
    verdict: Verification, archive: zipfile.ZipFile, hashes: dict[str, str], seal: str | None, seconds: float
) -> None:
    hashes = {name: found for name, found in hashes.items() if name != MANIFEST}
    verdict.faults += _manifest_faults(archive.read(MANIFEST), hashes)
    if verdict.faults:
        return
    contents, page = _contents(archive.read(CONTENTS))
    verdict.close, verdict.gaps = _signed(contents.entries), unproven(contents)
    data = [members.data_name(number, table.table) for number, table in enumerate(contents.sealed)]
    verdict.faults += _seal_faults(contents, seal)
    if page != archive.read(PAGE):
        verdict.faults.append(f"{PAGE} does not say what {CONTENTS} says.")
    if hashes.keys() - {PAGE, CONTENTS} != set(data if contents.with_data else ()):
        verdict.faults.append("The data in the zip is not that of the close's tables.")
    if not contents.with_data:
        verdict.gaps.append("The zip holds no rows, so no checksum was computed and no SQL was run.")
    elif not verdict.faults:
        _perform(verdict, archive, contents, data, seconds)


def _manifest_faults(manifest: bytes, hashes: Mapping[str, str]) -> list[str]:
    if any(manifest == members.manifest_of(hashes, format_) for format_ in range(1, members.FORMAT + 1)):
        return []
    try:
        said = json.loads(manifest)
        listed, is_newer = dict(said["members"]), said["format"] > members.FORMAT
    except (ValueError, TypeError, KeyError, RecursionError):
        return [f"{MANIFEST} cannot be read."]
    if is_newer:
        return [f"{MANIFEST} gives a newer format than this release reads. Upgrade Data Breadcrumbs."]
    faults = [
        *(f"{name} is not in the manifest." for name in hashes if name not in listed),
        *(f"{name} is in the manifest and not in the zip." for name in listed if name not in hashes),
        *(f"{name} does not match its hash." for name, found in hashes.items() if listed.get(name, found) != found),
    ]
    return faults or [f"{MANIFEST} was altered."]


def _contents(text: bytes) -> tuple[CloseContents, bytes]:
    """Reads `close.json`, and makes the page that goes with it."""
    try:
        contents = CloseContents.model_validate_json(text)
        return contents, page_of(contents)
    except (ValueError, LookupError, TypeError, OverflowError, UndefinedError) as error:  # an entry's lists are untyped
        raise BreadcrumbsError(f"{CONTENTS} is not as we write it ({type(error).__name__}).") from None


def _signed(chain: list[Close]) -> dict[str, object]:
    return {name: getattr(chain[0], name) for name in ("name", "cut", "who", "recorded_at")} | {"seal": chain[-1].seal}


def _seal_faults(contents: CloseContents, seal: str | None) -> Iterator[str]:
    if contents.withheld and (contents.with_data or seal is not None):
        yield "Some of the SQL is withheld, so the seal cannot be computed. Ask for the evidence with its data."
    elif seal is not None and seal_gaps(contents.entries):
        yield "A secret was taken out of the SQL after it was sealed, so the seal cannot be computed from this zip."
    yield from [] if contents.withheld else seal_faults(contents.entries)
    if seal is not None and seal.strip().lower() != contents.close.seal:
        is_earlier = seal.strip().lower() in [entry.seal for entry in contents.entries]
        since = " The one given is from before an erasure, and does not vouch for the rows since." * is_earlier
        yield f"The seal is {contents.close.seal}, not the one given.{since}"
    for sealed, table in zip(contents.sealed, contents.tables, strict=True):
        if sealed.table != table.table or sealed.types not in (None, table.types):
            yield f"{sealed.name} is described otherwise than it was sealed."


def _perform(
    verdict: Verification, archive: zipfile.ZipFile, contents: CloseContents, data: list[str], seconds: float
) -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.parquet") for number in range(len(data))]
        for name, path in zip(data, paths, strict=True):
            with archive.open(name) as member, path.open("wb") as copy:
                shutil.copyfileobj(member, copy)
        with locked_down(Path(folder), paths, contents.catalog, contents.settings, seconds) as engine:
            performer = Performer(engine, contents, paths)
            verdict.faults += performer.checksum_faults()
            verdict.tables = [] if verdict.faults else performer.perform()
    verdict.performed = any(table.was_run for table in verdict.tables)
    verdict.faults += [f"{t.name} comes out differently: {t.detail}." for t in verdict.tables if t.is_fault]
    verdict.gaps += [f"{t.name} is not proven from its inputs: {t.detail}." for t in verdict.tables if t.is_gap]
