"""Names the members of the zip, and opens one from outside within fixed limits."""

import hashlib
import json
import re
import zipfile
from collections.abc import Mapping

from breadcrumbs.errors import BreadcrumbsError

FORMAT = 2
PAGE, CONTENTS, MANIFEST, STATEMENT = "index.html", "close.json", "manifest.json", "statement.json"
SIGNATURE = re.compile(r"signatures/(preparer|approver)\.sig")
DATA = re.compile(r"(data|lines)/\d{4,5}-\w{0,100}\.parquet", re.ASCII)
MAX_MEMBERS = 10_000
MAX_TEXT_BYTES = 64 * 2**20
MAX_EXPANSION = 100  # of the data, which is compressed before it goes in


def data_name(number: int, table: str) -> str:
    """Names a table's member by its place in the close.

    >>> data_name(0, "../größe")
    'data/0001-___gr__e.parquet'
    """
    return f"data/{number + 1:04}-{re.sub(r'[^A-Za-z0-9]', '_', table)[:100]}.parquet"


def lines_name(number: int, table: str) -> str:
    return data_name(number, table).replace("data/", "lines/", 1)


def signature_name(role: str) -> str:
    return f"signatures/{role}.sig"


def manifest_of(hashes: Mapping[str, str], format_: int = FORMAT) -> bytes:
    return json.dumps({"format": format_, "members": dict(sorted(hashes.items()))}, indent=2).encode()


def member_hash(archive: zipfile.ZipFile, name: str) -> str:
    with archive.open(name) as member:
        return hashlib.file_digest(member, "sha256").hexdigest()  # type: ignore[arg-type]


def bounded_names(archive: zipfile.ZipFile, zip_bytes: int) -> list[str]:
    """Lists the members. Raises unless their names, count and sizes are such as we write."""
    members = [member for member in archive.infolist() if member.filename not in ("data/", "lines/", "signatures/")]
    names = [member.filename for member in members]
    if len(names) > MAX_MEMBERS:
        raise BreadcrumbsError(f"The zip has more than {MAX_MEMBERS:,} members.")
    if len(set(names)) < len(names):
        raise BreadcrumbsError("The zip has two members of one name.")
    for member in members:
        is_text = member.filename in (PAGE, CONTENTS, MANIFEST, STATEMENT) or SIGNATURE.fullmatch(member.filename)
        if not (is_text or DATA.fullmatch(member.filename)):
            raise BreadcrumbsError(f"The zip has a member that is no part of the evidence: {member.filename[:200]!r}.")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.flag_bits & 1:
            raise BreadcrumbsError(f"{member.filename} is encrypted, or packed by another method than deflate.")
        if is_text and member.file_size > MAX_TEXT_BYTES:
            raise BreadcrumbsError(f"{member.filename} is over {MAX_TEXT_BYTES // 2**20} MiB.")
    if sum(member.file_size for member in members if DATA.fullmatch(member.filename)) > MAX_EXPANSION * zip_bytes:
        raise BreadcrumbsError(f"The data would unpack to over {MAX_EXPANSION} times the size of the zip.")
    return names
