"""Writes the evidence of a close as one zip."""

import hashlib
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

from breadcrumbs.audit.close import verify
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.evidence.archive import CONTENTS, MANIFEST, PAGE, bounded_names, data_name, manifest_of, member_hash
from breadcrumbs.evidence.contents import CloseContents
from breadcrumbs.evidence.gather import Gatherer
from breadcrumbs.evidence.page import page_of, unproven
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.checksums import as_texts


@dataclass(frozen=True)
class Evidence:
    """A zip that has been written: its path, hash, seal and gaps."""

    file: str
    sha256: str
    seal: str
    gaps: list[str]


def write_evidence(project: ParsedProject, warehouse: Warehouse, name: str, out: Path, *, with_data: bool) -> Evidence:
    """Refuses a close that no longer matches its seal. An earlier zip at `out` is replaced only by a whole new one."""
    if out.suffix.lower() != ".zip" or not out.parent.is_dir():
        raise UsageError(f"{out} will not do: name a .zip file in a folder that exists.")
    chain, faults = verify(project, warehouse, name)
    if faults:
        raise BreadcrumbsError("No evidence was written, since the close is not intact:\n  " + "\n  ".join(faults))
    text = Gatherer(project, warehouse, chain, with_data=with_data).contents().model_dump_json(indent=2)
    contents = CloseContents.model_validate_json(text)  # as the verifier will see it
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.stem}.") as folder:
        partial, data = Path(folder, "evidence.zip"), Path(folder, "table.parquet")
        with zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(PAGE, page_of(contents))
            archive.writestr(CONTENTS, text)
            for number, table in enumerate(contents.sealed if with_data else ()):
                relation = Relation(contents.close.schema, table.table, contents.catalog)
                write_texts(warehouse, relation, data, format_1=table.types is None)
                archive.write(data, data_name(number, table.table), zipfile.ZIP_STORED)
            archive.writestr(MANIFEST, manifest_of({name: member_hash(archive, name) for name in archive.namelist()}))
            bounded_names(archive, partial.stat().st_size)
        partial.replace(out)
    with out.open("rb") as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()
    return Evidence(str(out), sha256, contents.close.seal, unproven(contents))


def write_texts(warehouse: Warehouse, relation: Relation, path: Path, *, format_1: bool = False) -> None:
    """Stores each value as the text that the seal's checksum is of. Parquet's own types would change some values."""
    columns = warehouse.describe(relation)
    names = (warehouse.quote(column.name) for column in columns)
    named = zip(as_texts(warehouse, columns, format_1=format_1), names, strict=True)
    texts = ", ".join(f"{text} as {name}" for text, name in named)
    with warehouse.settings.printing_alike(in_utc=True):
        batches = warehouse.batches(f"select {texts} from {warehouse.name(relation)}")
        with pq.ParquetWriter(path, batches.schema, compression="zstd") as writer:
            for batch in batches:
                writer.write_batch(batch)
