"""Puts files in the landing folder, and sees which of them are whole and new."""

import datetime as dt
import hashlib
import heapq
import json
import os
import re
import shutil
import signal
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from breadcrumbs.declared.manifest import unknown
from breadcrumbs.deliveries.files.control import SUFFIXES, control_beside
from breadcrumbs.deliveries.refusal import MAX_FILE_BYTES
from breadcrumbs.errors import UsageError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.util.files import write_whole

DATE_IN_NAME = re.compile(r"(?<!\d)(\d{4})([-_.]?)(\d\d)\2(\d\d)(?:(?!\d)|(?=\d{4}(?:\d\d)?(?!\d)))")
DELIVERED = re.compile(r"\d{4}-\d\d-\d\d__(\d{4,})__")  # by `deliver`: numbered, and whole from the start
NOT_DATA = re.compile(
    r"[._~].*|readme.*|thumbs\.db|desktop\.ini|.*(~|\.(tmp|temp|part|partial|filepart|crdownload|crc|swp|_copying_))",
    re.IGNORECASE,
)
UNFINISHED = re.compile(r"_temporary|.*\.(tmp|part|partial|filepart)")  # in a folder of parts


@dataclass(frozen=True)
class Arrival:
    """A delivery that has not been loaded."""

    dataset: str
    date: dt.date | None
    name: str
    fingerprint: str
    path: Path | None = None  # None for rows of a warehouse table
    listing: str | None = None  # in a remote folder, a digest of its files' versions
    details: Mapping[str, object] = field(default_factory=dict, compare=False)


def date_in(name: str) -> dt.date | None:
    """Finds the reporting date in a file's name.

    >>> date_in("orders_20250930T1200.csv"), date_in("v2.csv")
    (datetime.date(2025, 9, 30), None)
    """
    for year, _, month, day in DATE_IN_NAME.findall(name):
        try:
            if 1900 <= int(year) <= 2999:
                return dt.date(int(year), int(month), int(day))
        except ValueError:
            continue
    return None


def parts_of(path: Path, marker: str | None = None) -> dict[str, Path]:
    """Lists a delivery's data files, by their names below the dataset's folder."""
    if not path.is_dir():
        return {path.name: path}
    found = {part.relative_to(path): part for part in sorted(path.rglob("*")) if part.is_file()}
    return {
        f"{path.name}/{name.as_posix()}": part
        for name, part in found.items()
        if str(name) != marker and not any(map(NOT_DATA.fullmatch, name.parts))
    }


def files_of(path: Path, marker: str | None = None) -> dict[str, Path]:
    """Lists a delivery's data files and its control file."""
    control = control_beside(path)
    return parts_of(path, marker) | ({control.name: control} if control else {})


def file_hash(path: Path) -> str:
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        return f"unread-{size}"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(hashes: Collection[str]) -> str:
    """Joins the hashes of a delivery's files. Names have no part, so the same one under another name is known."""
    return hashlib.sha256(" ".join(hashes).encode()).hexdigest()


def fingerprint_of(path: Path, marker: str | None) -> str:
    return fingerprint([file_hash(file) for file in files_of(path, marker).values()])


def require_deliverable(file: Path, date: dt.date) -> None:
    if not file.exists():
        raise UsageError(f"There is no file {file}.")
    if NOT_DATA.fullmatch(f"x{file.name}") or file.name.endswith(SUFFIXES):
        raise UsageError(f"{file.name} is named like an unfinished or a control file, so it would never be loaded.")
    if not 1900 <= date.year <= 2999:
        raise UsageError(f"{date} is not a reporting date between the years 1900 and 2999.")


def next_number(folder: Path) -> int:
    """Takes the next number for `deliver`. The count outlives the files, so that no name comes round again."""
    folder.mkdir(parents=True, exist_ok=True)
    counter = folder / ".delivered"
    taken = [int(match[1]) for name in os.listdir(folder) if (match := DELIVERED.match(name))]
    number = 1 + max([int(counter.read_text()) if counter.exists() else 0, *taken])
    write_whole(counter, str(number))
    return number


def put(folder: Path, number: int, file: Path, date: dt.date, said: Mapping[str, object]) -> Path:
    """Copies a delivery into the folder, where it appears all at once. `said` goes into its control file."""
    target = folder / f"{date}__{number:04}__{file.name}"
    partial = folder / f".{target.name}"
    if file.is_dir():
        shutil.copytree(file, partial, copy_function=shutil.copyfile)
    else:
        shutil.copyfile(file, partial)
    if said:
        write_whole(target.with_name(target.name + SUFFIXES[0]), json.dumps(said))
    return partial.rename(target)


def arrivals(
    project: ParsedProject, contract: Contract, known: Mapping[str, Collection[str]], wait: bool
) -> list[Arrival]:
    """Lists the whole deliveries whose fingerprint is not `known` for their name, in the order to load them."""
    folder, marker = project.landing / contract.dataset, contract.terms.marker
    settle = project.settings.settle_seconds
    if not folder.is_dir():
        return []
    memo_path = project.work_dir / f"landing-{contract.dataset}.json"
    memo = json.loads(memo_path.read_bytes()) if memo_path.exists() else {}
    paths = [folder / name for name in os.listdir(folder) if not (NOT_DATA.fullmatch(name) or name.endswith(SUFFIXES))]
    stamps = {path: _stamp(path, marker) for path in paths}
    unseen = [path for path in paths if stamps[path] and memo.get(path.name, [None])[0] != stamps[path]]
    restless = {path: 0 if DELIVERED.match(path.name) else settle - _age(stamps[path]) for path in unseen}
    if wait:
        time.sleep(max([0, *restless.values()]))
    for path in unseen:
        memo.pop(path.name, None)
        if (wait or restless[path] <= 0) and (found := _fingerprint_if_whole(path, marker, stamps[path])):
            memo[path.name] = [stamps[path], found]
    whole = [path for path in paths if stamps[path] and path.name in memo]
    if unseen:
        write_whole(memo_path, json.dumps({path.name: memo[path.name] for path in whole}))
    new = [path for path in whole if memo[path.name][1] not in known.get(path.name, ())]
    modified = {path.name: max(modified for _, _, modified, _ in stamps[path]) for path in new}
    return [Arrival(contract.dataset, date_in(name), name, memo[name][1], folder / name) for name in in_order(modified)]


def strays(project: ParsedProject, datasets: Collection[str]) -> list[str]:
    """Warns of what lies in the landing folder where no contract looks. A remote folder is not listed."""
    names = sorted(os.listdir(project.landing)) if project.landing.is_dir() else []
    paths = [project.landing / name for name in names if name not in datasets and not NOT_DATA.fullmatch(name)]
    return [
        f"Nothing in {path} is loaded. {unknown('contract for', path.name, datasets)}"
        if path.is_dir()
        else f"{path} is not loaded. Put it in its dataset's folder."
        for path in paths
        if parts_of(path)
    ]


def in_order(modified: Mapping[str, float]) -> Iterator[str]:
    """Orders files for loading: those from `deliver` by number, and others by date, merged by time of writing."""
    numbered = {name: int(match[1]) for name in modified if (match := DELIVERED.match(name))}
    others = sorted(
        set(modified) - set(numbered), key=lambda name: (date_in(name) or dt.date.min, modified[name], name)
    )
    return heapq.merge(sorted(numbered, key=numbered.__getitem__), others, key=modified.__getitem__)


def _stamp(path: Path, marker: str | None) -> list[list]:
    """Gives each file's name, size and times. Only the change time shows a correction of the same size and age."""
    try:
        stats = {name: file.stat() for name, file in files_of(path, marker).items()}
    except FileNotFoundError:
        return []
    return [[name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns] for name, stat in stats.items()]


def _age(stamp: list[list]) -> float:
    return max(time.time() - max(changed for *_, changed in stamp) / 1e9, 0)


def _fingerprint_if_whole(path: Path, marker: str | None, stamp: list[list]) -> str | None:
    if path.is_dir():
        unfinished = any(UNFINISHED.fullmatch(p.name) for p in path.rglob("*"))
        if unfinished or (marker and not DELIVERED.match(path.name) and not (path / marker).exists()):
            return None
    files = files_of(path, marker).values()
    try:
        found = None if any(map(_open_for_writing, files)) else fingerprint_of(path, marker)
    except FileNotFoundError:
        return None
    return found if _stamp(path, marker) == stamp else None


def _open_for_writing(path: Path) -> bool:
    """Whether a program is writing the file, for which Linux refuses a read lease. Elsewhere we cannot tell."""
    if sys.platform != "linux":
        return False
    import fcntl

    with path.open("rb") as file:
        try:
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)  # the default signal for a broken lease would end us
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False
