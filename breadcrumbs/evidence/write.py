"""Writes the evidence of a close as one zip."""

import hashlib
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

from breadcrumbs.audit.close import verify
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.evidence import archive as members
from breadcrumbs.evidence.contents import CloseContents, SignatureEntry
from breadcrumbs.evidence.gather import LINE_COLUMNS, Gatherer
from breadcrumbs.evidence.page import page_of, unproven
from breadcrumbs.evidence.parquet import write_parquet
from breadcrumbs.evidence.signoff import Signed, approval_of, as_signed, in_force, unsigned
from breadcrumbs.evidence.statement import erasures_since
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.catalog.sealed_checksums import data_columns
from breadcrumbs.util.results import Result


@dataclass(frozen=True)
class Evidence(Result):
    """A zip that has been written: its path, hash, seal and gaps."""

    file: str
    sha256: str
    seal: str
    gaps: list[str]
    approved: bool


def write_evidence(project: ParsedProject, warehouse: Warehouse, name: str, out: Path, *, with_data: bool) -> Evidence:
    """Refuses a close that is not as sealed and signed. An earlier zip at `out` is replaced only by a whole new one."""
    if out.suffix.lower() != ".zip" or not out.parent.is_dir():
        raise UsageError(f"{out} will not do: name a .zip file in a folder that exists.")
    chain, faults = verify(project, warehouse, name)
    _refuse(faults)
    gatherer = Gatherer(project, warehouse, chain, with_data=with_data)
    signed = in_force(warehouse, chain[0].schema) or unsigned(gatherer)
    contents, faults, changed = as_signed(gatherer, signed, in_full=True)
    _refuse(faults)
    approval = approval_of(project, chain, signed)
    gaps = [*contents.gaps, *erasures_since(signed.statement, contents)[1], *_no_longer_signed(changed)]
    names = [
        SignatureEntry(role=one.role, signer=one.signer, fingerprint=one.fingerprint) for one in approval.signatures
    ]
    text = contents.model_copy(update={"gaps": gaps, "signatures": names}).model_dump_json(indent=2)
    contents = CloseContents.model_validate_json(text)  # as the verifier will see it
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.stem}.") as folder:
        _write_zip(partial := Path(folder, "evidence.zip"), gatherer, contents, text, signed)
        partial.replace(out)
    with out.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    return Evidence(str(out), sha256, contents.close.seal, [*unproven(contents), *approval.faults], approval.approved)


def _refuse(faults: list[str]) -> None:
    if faults:
        raise BreadcrumbsError("No evidence was written, since the close is not intact:\n  " + "\n  ".join(faults))


def _no_longer_signed(parts: list[str]) -> list[str]:
    named = ", ".join(dict.fromkeys(" of ".join(part.split("/")[:2]) for part in parts))
    return [f"Left out, since they no longer come out as they were signed: {named}. Sign again to show them."] * bool(
        parts
    )


def _write_zip(path: Path, gatherer: Gatherer, contents: CloseContents, text: str, signed: Signed) -> None:
    warehouse, data = gatherer.warehouse, path.with_name("table.parquet")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(members.PAGE, page_of(contents))
        archive.writestr(members.CONTENTS, text)
        archive.writestr(members.STATEMENT, signed.statement.text)
        for role, signature in signed.signatures.items():
            archive.writestr(members.signature_name(role), signature)
        for number, table in enumerate(contents.tables if contents.with_data else ()):
            record = gatherer.records[table.table]
            write_parquet(warehouse, warehouse.name(record.relation), data_columns(warehouse, record.relation), data)
            archive.write(data, members.data_name(number, table.table), zipfile.ZIP_STORED)
            if table.lines and (lines := gatherer.lines(record)):
                write_parquet(warehouse, lines, LINE_COLUMNS, data)
                archive.write(data, members.lines_name(number, table.table), zipfile.ZIP_STORED)
        hashes = {name: members.member_hash(archive, name) for name in archive.namelist()}
        archive.writestr(members.MANIFEST, members.manifest_of(hashes))
        members.bounded_names(archive, path.stat().st_size)
