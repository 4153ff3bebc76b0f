"""Opens files that are compressed or lie in a zip. Nothing is unpacked to disk, where a kill would leave it."""

import gzip
import io
import re
import shutil
import zipfile
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from breadcrumbs.deliveries import refusal
from breadcrumbs.deliveries.files.landing import NOT_DATA
from breadcrumbs.deliveries.refusal import Refusal

ZSTD, ZIP = ".zst", ".zip"
COMPRESSIONS = {".gz": "gzip", ZSTD: "zstd"}
METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
LOCKED = 0x61  # the flags of a file that is encrypted or patched
CHUNK = 2**20
NUMBERED = re.compile(r"(?i)(\d{1,6})[-_ ]?of[-_ ]?(\d{1,5})(?!\d)[^/]*$")


@dataclass(frozen=True)
class Member:
    """A file in a zip. `zipfile.Path` would do, but that it never returns from some malformed names."""

    archive: zipfile.ZipFile
    info: zipfile.ZipInfo

    @property
    def name(self) -> str:
        return PurePosixPath(self.info.filename).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    def read_bytes(self) -> bytes:
        if self.info.file_size > refusal.MAX_HELD_MEMBER_BYTES:
            raise Refusal(
                f"it is over the limit of {refusal.MAX_HELD_MEMBER_BYTES // 2**30} GiB in a zip; send it bare"
            )
        return self.archive.read(self.info)


Source = Path | Member


def open_bytes(path: Source, mode: str = "r") -> IO[bytes]:
    """Opens a file's content, through the compression that its name gives."""
    if isinstance(path, Member):
        return path.archive.open(path.info)
    if path.suffix.lower() == ZSTD:
        import pyarrow as pa

        return pa.input_stream(path, "zstd") if mode == "r" else pa.output_stream(path, "zstd")
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, f"{mode}b")  # type: ignore[return-value]


def seekable(path: Source) -> Path | io.BytesIO:
    """Gives what a reader that jumps about in its file can open."""
    return path if isinstance(path, Path) else io.BytesIO(path.read_bytes())


def is_zip(path: Source) -> bool:
    return path.suffix.lower() == ZIP


def members(path: Path, marker: str | None = None) -> dict[str, Member]:
    """Lists a zip's files by name, without those that a folder of parts would ignore too."""
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise refusal.damaged(error) from None
    files = [one for one in archive.infolist() if one.filename and not one.is_dir()]
    size = sum(one.file_size for one in files)  # reading stops at the stated size, so it cannot be understated
    if len(files) > refusal.MAX_ZIP_FILES:
        raise Refusal(f"it holds more than the limit of {refusal.MAX_ZIP_FILES:,} files")
    if size > min(refusal.MAX_ZIP_BYTES, max(refusal.SMALL_ZIP_BYTES, refusal.MAX_ZIP_GROWTH * path.stat().st_size)):
        raise Refusal(
            f"it unpacks to more than the limit of {refusal.MAX_ZIP_BYTES // 2**30} GiB, or of "
            f"{refusal.MAX_ZIP_GROWTH} times its size; send its files as they are"
        )
    data = [one for one in files if one.filename != marker and not _is_ignored(one.filename)]
    if len({one.filename for one in data}) < len(data):
        raise Refusal("it holds two files of one name")
    for one in data:
        if not 0 <= one.header_offset < path.stat().st_size:
            raise Refusal("it is damaged or cut short")
        if one.flag_bits & LOCKED:
            raise Refusal("it has a password; send it without")
        if one.compress_type not in METHODS:
            raise Refusal("it is packed by a method that is not read; zip it with the usual one, deflate")
        if one.filename.lower().endswith((ZIP, *COMPRESSIONS)):
            raise Refusal(f"{one.filename} is packed a second time; zip the files themselves")
    return {one.filename: Member(archive, one) for one in sorted(data, key=lambda one: one.filename)}


def _is_ignored(name: str) -> bool:
    return any(NOT_DATA.fullmatch(part) for part in re.split(r"[/\\]", name) if part not in (".", ".."))


def unzipped(paths: Mapping[str, Path], marker: str | None = None) -> dict[str, Source]:
    """Puts each zip's files in its place, named as those of a folder are."""
    found: dict[str, Source] = {}
    for name, path in paths.items():
        if not is_zip(path):
            found[name] = path
            continue
        try:
            found |= {f"{name}/{inner}": one for inner, one in members(path, marker).items()}
        except Refusal as error:
            raise Refusal(f"{name}: {error}") from None
    return found


def lacking_parts(names: Collection[str]) -> list[str]:
    """Gives a reason to hold a zip or folder that has fewer parts than their names say, as `1-of-3` does."""
    parts = [(int(found[1]), int(found[2])) for name in names if "/" in name and (found := NUMBERED.search(name))]
    counts = ((of, len({n for n, whole in parts if whole == of})) for of in sorted({of for _, of in parts}))
    return [f"its files are named as parts of {of:,}, and it has {n:,} of them" for of, n in counts if n < of]


def copy_replacing(path: Path, target: Path, replaced: Mapping[str, Path]) -> None:
    """Writes a zip again, with other content for some of its files."""
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(target, "w") as new:
        for one in old.infolist():
            entry = zipfile.ZipInfo(one.filename, one.date_time)
            entry.compress_type, entry.file_size = zipfile.ZIP_DEFLATED, one.file_size
            content = replaced[one.filename].open("rb") if one.filename in replaced else old.open(one)
            with content, new.open(entry, "w") as written:
                shutil.copyfileobj(content, written, CHUNK)
