"""Uses a remote folder for landing. What is new is told from its listing, so only that is ever downloaded."""

import itertools
import os
import re
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from breadcrumbs.deliveries.files import landing
from breadcrumbs.deliveries.files.control import SUFFIXES, control_beside
from breadcrumbs.deliveries.files.landing import DELIVERED, NOT_DATA, UNFINISHED, Arrival
from breadcrumbs.deliveries.files.remote import Remote, RemoteFile
from breadcrumbs.deliveries.refusal import MAX_FILE_BYTES
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.util.digests import digest

CLAIM = re.compile(r"\.delivered-(\d+)")
UPLOADING = ".upload.partial"


def arrivals(
    remote: Remote, contract: Contract, known: Mapping[str, Collection[str]], settle: float, wait: bool
) -> list[Arrival]:
    """Lists the new, whole deliveries. Each has a `listing`, and no fingerprint of its bytes until it is `fetched`."""
    found = _deliveries(remote, contract)
    new = {name: files for name, files in found.items() if _stamp(files) not in known.get(name, ())}
    modified = {name: max(file.modified for file in files.values()) for name, files in new.items()}
    restless = {name: 0 if DELIVERED.match(name) else modified[name] + settle - time.time() for name in new}
    if wait and (pause := min(max([0, *restless.values()]), settle)):
        time.sleep(pause)
        found = _deliveries(remote, contract)
    still = [name for name in new if found.get(name) == new[name] and (wait or restless[name] <= 0)]
    return [
        Arrival(contract.dataset, landing.date_in(name), name, _stamp(new[name]), listing=_stamp(new[name]))
        for name in landing.in_order({name: modified[name] for name in still})
    ]


def _deliveries(remote: Remote, contract: Contract) -> dict[str, dict[str, RemoteFile]]:
    """Gives the files of each whole delivery, as `landing.files_of` would."""
    listed, marker, found = remote.files(contract.dataset), contract.terms.marker, {}
    for name, below in itertools.groupby(sorted(listed, key=lambda name: name.split("/")), lambda n: n.split("/")[0]):
        paths = {path: path.split("/")[1:] for path in below}
        is_awaited = marker and name not in listed and not DELIVERED.match(name) and f"{name}/{marker}" not in listed
        is_unfinished = any(UNFINISHED.fullmatch(part) for parts in paths.values() for part in parts)
        if NOT_DATA.fullmatch(name) or name.endswith(SUFFIXES) or is_awaited or is_unfinished:
            continue
        data = [path for path, parts in paths.items() if parts != [marker] and not any(map(NOT_DATA.fullmatch, parts))]
        control = [name + suffix for suffix in SUFFIXES if name + suffix in listed][:1]
        # A key may hold what no path can. Downloaded, it would lie outside its folder.
        if data and not any("" in paths[path] for path in data):
            found[name] = {path: listed[path] for path in (*data, *control)}
    return found


def _stamp(files: Mapping[str, RemoteFile]) -> str:
    return f"listed {digest([(name, file.size, file.version) for name, file in files.items()])}"


@contextmanager
def fetched(project: ParsedProject, remote: Remote, contract: Contract, arrival: Arrival) -> Iterator[Arrival | None]:
    """Gives the arrival with a copy on this machine, or None if it has changed since it was listed."""
    files = _deliveries(remote, contract).get(arrival.name, {})
    with tempfile.TemporaryDirectory(prefix="landing-", dir=project.work_dir) as folder:
        for name, file in files.items():
            if file.size > MAX_FILE_BYTES:  # it is refused unread, so its size is all that matters
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                with Path(folder, name).open("wb") as hollow:
                    hollow.truncate(file.size)
            elif remote.download(f"{contract.dataset}/{name}", Path(folder, name)):
                os.utime(Path(folder, name), (file.modified, file.modified))
        if not _stamp(files) == _stamp(_deliveries(remote, contract).get(arrival.name, {})) == arrival.listing:
            yield None
            return
        path = Path(folder, arrival.name)
        yield replace(arrival, path=path, fingerprint=landing.fingerprint_of(path, contract.terms.marker))


def next_number(remote: Remote, dataset: str) -> int:
    """Takes a number that no other machine has. Its claim outlives the files, so that no name comes round again."""
    matches = (DELIVERED.match(name) or CLAIM.fullmatch(name) for name in remote.files(dataset))
    numbers = itertools.count(1 + max((int(match[1]) for match in matches if match), default=0))
    return next(number for number in numbers if remote.claim(f"{dataset}/.delivered-{number:04}"))


def send(remote: Remote, dataset: str, path: Path) -> str:
    """Uploads a delivery and its control file, and says where it now is."""
    parts = [part for part in sorted(path.rglob("*")) if part.is_file()] if path.is_dir() else [path]
    flag = f"{dataset}/{path.name}/{UPLOADING}"
    if path.is_dir():
        remote.claim(flag)
    for file in (*filter(None, [control_beside(path)]), *parts):
        remote.upload(f"{dataset}/{file.relative_to(path.parent).as_posix()}", file)
    if path.is_dir():
        remote.delete(flag)
    return f"{remote.root}/{dataset}/{path.name}"
