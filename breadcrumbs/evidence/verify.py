"""Checks a zip of evidence by itself: its hashes, its seals, its page and, where it has them, its rows and SQL."""

import hashlib
import json
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

from jinja2 import UndefinedError

from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.evidence import archive as members
from breadcrumbs.evidence.approval import ROLES, Signature, judge
from breadcrumbs.evidence.archive import CONTENTS, MANIFEST, PAGE, STATEMENT
from breadcrumbs.evidence.contents import CloseContents
from breadcrumbs.evidence.page import page_of, unproven
from breadcrumbs.evidence.perform import Performed, Performer
from breadcrumbs.evidence.statement import CloseStatement, differences, erasures_since
from breadcrumbs.evidence.unpacked import Unpacked
from breadcrumbs.state.ledger.closes import Close, seal_faults, seal_gaps
from breadcrumbs.util.results import Result, Rows


@dataclass
class Verification(Result):
    """What checking a zip of evidence found."""

    sha256: str
    intact: bool = False
    faults: list[str] = field(default_factory=list)
    performed: bool = False  # stored SQL was run; `tables` says which
    complete: bool = False
    gaps: list[str] = field(default_factory=list)
    tables: Rows[Performed] = field(default_factory=Rows)
    close: dict[str, object] | None = None
    signatures: Rows[Signature] = field(default_factory=Rows)
    approved: bool = False
    erased_since: list[dict[str, object]] = field(default_factory=list)  # the statement


@dataclass(frozen=True)
class OpenedEvidence:
    """A zip that has passed every check but that of its SQL, or else its faults."""

    verdict: Verification
    contents: CloseContents | None = None
    unpacked: Unpacked | None = None  # of a zip with data

    def require_intact(self) -> CloseContents:
        if self.contents is None or self.verdict.faults:
            raise BreadcrumbsError("The evidence does NOT hold:\n  " + "\n  ".join(self.verdict.faults))
        return self.contents

    def performed(self) -> Verification:
        """Runs each model's SQL again, and gives the whole verdict."""
        verdict = replace(self.verdict)
        if self.unpacked:
            with self.unpacked.engine() as engine:
                tables = verdict.tables = Rows(Performer(engine, self.unpacked).perform())
            verdict.performed = any(table.was_run for table in tables)
            faults = [f"{t.name} comes out differently: {t.detail}." for t in tables if t.is_fault]
            gaps = [f"{t.name} is not proven from its inputs: {t.detail}." for t in tables if t.is_gap]
            verdict.faults, verdict.gaps = [*verdict.faults, *faults], [*verdict.gaps, *gaps]
        return _concluded(verdict)


def verify_evidence(
    path: Path, seal: str | None = None, seconds: float = 600, signers: Path | None = None
) -> Verification:
    """Checks a zip, and that its close has the `seal` if one is given. No statement may take more than `seconds`."""
    with open_evidence(path, seal, seconds, signers) as opened:
        return opened.performed()


@contextmanager
def open_evidence(
    path: Path, seal: str | None = None, seconds: float = 600, signers: Path | None = None
) -> Iterator[OpenedEvidence]:
    """Checks a zip but for its SQL, and keeps its rows in a temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        with path.open("rb") as file:
            verdict, contents, unpacked = Verification(hashlib.file_digest(file, "sha256").hexdigest()), None, None
            try:
                archive, hashes = _read_whole(file, path)
                contents = _check(verdict, archive, hashes, seal, signers)
            except UsageError:  # this machine's, and not the zip's
                raise
            except BreadcrumbsError as error:
                verdict.faults.append(str(error))
            if contents and contents.with_data and not verdict.faults:
                unpacked = Unpacked(archive, contents, Path(folder), seconds)
                verdict.faults += _data_faults(unpacked)
        yield OpenedEvidence(_concluded(verdict), contents, None if verdict.faults else unpacked)


def _data_faults(unpacked: Unpacked) -> list[str]:
    try:
        with unpacked.engine() as engine:
            return list(Performer(engine, unpacked).checksum_faults())
    except BreadcrumbsError as error:  # from its settings
        return [str(error)]


def _concluded(verdict: Verification) -> Verification:
    verdict.intact = not verdict.faults
    verdict.complete, verdict.approved = verdict.intact and not verdict.gaps, verdict.intact and verdict.approved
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
    verdict: Verification, archive: zipfile.ZipFile, hashes: dict[str, str], seal: str | None, signers: Path | None
) -> CloseContents | None:
    hashes = {name: found for name, found in hashes.items() if name != MANIFEST}
    verdict.faults += _manifest_faults(archive.read(MANIFEST), hashes)
    if verdict.faults:
        return None
    contents, page = _contents(archive.read(CONTENTS))
    verdict.close, verdict.gaps = _signed(contents.entries), unproven(contents)
    verdict.faults += _seal_faults(contents, seal)
    if page != archive.read(PAGE):
        verdict.faults.append(f"{PAGE} does not say what {CONTENTS} says.")
    tables = list(enumerate(contents.tables if contents.with_data else ()))
    data = {members.data_name(n, one.table) for n, one in tables}
    data |= {members.lines_name(n, one.table) for n, one in tables if one.lines}
    if set(filter(members.DATA.fullmatch, hashes)) != data:
        verdict.faults.append("The data in the zip is not that of the close's tables.")
    if (STATEMENT in hashes) != (contents.format > 1):
        verdict.faults.append(f"{STATEMENT} is lacking, or is in a zip of a format that has none.")
    elif STATEMENT in hashes:
        _check_statement(verdict, archive, contents, signers)
    if signers and not verdict.signatures:
        verdict.gaps.append("Nobody has signed it.")
    if not contents.with_data:
        verdict.gaps.append("The zip holds no rows, so no checksum was computed and no SQL was run.")
    return contents


def _check_statement(
    verdict: Verification, archive: zipfile.ZipFile, contents: CloseContents, signers: Path | None
) -> None:
    text, names = archive.read(STATEMENT), {role: members.signature_name(role) for role in ROLES}
    given = {
        role: archive.read(name).decode("ascii", "replace")
        for role, name in names.items()
        if name in archive.namelist()
    }
    verdict.signatures = Rows(Signature(role, None, False, None) for role in given)
    statement = CloseStatement.read(text)
    approval = judge(statement, given, signers)
    verdict.signatures, verdict.approved = Rows(approval.signatures), approval.approved
    verdict.faults += approval.faults
    try:
        wrong = differences(statement, contents)
        verdict.erased_since, erased = erasures_since(statement, contents)
    except (LookupError, TypeError, ValueError) as error:  # an entry's lists are untyped
        raise BreadcrumbsError(
            f"{STATEMENT} and {CONTENTS} are not as we write them ({type(error).__name__})."
        ) from None
    if wrong:
        verdict.faults.append(f"{CONTENTS} differs from {STATEMENT} in its {', '.join(wrong)}.")
    keys = [[(one.role, one.fingerprint) for one in side] for side in (approval.signatures, contents.signatures)]
    if keys[0] != keys[1] and not approval.faults:
        verdict.faults.append("The signatures in the zip are not those that its page names.")
    misnamed = [
        f"The page calls the {one.role} {shown.signer}, and your list of signers has that key as {one.signer}'s."
        for one, shown in zip(approval.signatures, contents.signatures, strict=False)
        if one.signer and shown.signer not in (None, one.signer)
    ]
    verdict.gaps = list(dict.fromkeys([*misnamed, *verdict.gaps, *erased, *approval.gaps]))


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
