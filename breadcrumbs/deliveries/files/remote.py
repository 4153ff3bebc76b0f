"""Lists and moves the files of a folder that is not on this machine: in a bucket, or in a Unity Catalog volume."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from breadcrumbs.engines import capabilities_of
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.util.files import file_system, is_url

# What s3fs, gcsfs and adlfs call them.
MODIFIED, VERSION = ("LastModified", "mtime", "last_modified"), ("ETag", "etag")


@dataclass(frozen=True)
class RemoteFile:
    """A remote file's size, time and version."""

    size: int
    modified: float  # seconds since 1970
    version: str  # changes when the bytes do


class Remote(ABC):
    """A folder that is not on this machine. Names are relative to `root`, with slashes."""

    def __init__(self, root: str) -> None:
        self.root = root.rstrip("/")

    @abstractmethod
    def files(self, folder: str) -> dict[str, RemoteFile]:
        """Lists all that lies below a folder, by its name in there."""

    @abstractmethod
    def download(self, name: str, path: Path) -> bool:
        """Copies a file to this machine, and says whether there was one."""

    @abstractmethod
    def upload(self, name: str, path: Path) -> None:
        """Copies a file to the folder, where it appears all at once."""

    @abstractmethod
    def claim(self, name: str) -> bool:
        """Makes an empty file, unless somebody else has."""

    @abstractmethod
    def delete(self, name: str) -> None: ...


def remote_at(project: ParsedProject, place: str) -> Remote | None:
    """Opens a bucket or a volume, or gives None for a folder on this machine."""
    if is_url(place):
        return Bucket(place)
    on_volume = (
        place.startswith("/Volumes/") and not Path(place).exists() and capabilities_of(project.adapter).has_workspace
    )
    return Volume(project, place) if on_volume else None


class Bucket(Remote):
    """A folder in S3, GCS or Azure, reached through fsspec."""

    def __init__(self, url: str) -> None:
        super().__init__(url)
        self.system, self.path = file_system(self.root)

    @contextmanager
    def _told(self) -> Iterator[None]:
        """Reports any failure of a cloud's client. Each has its own errors, and none may pass for an empty folder."""
        try:
            yield
        except Exception as error:
            raise BreadcrumbsError(f"{self.root} cannot be used: {error or type(error).__name__}") from None

    def files(self, folder: str) -> dict[str, RemoteFile]:
        start = f"{self.path}/{folder}".rstrip("/") + "/"
        with self._told():
            found = self.system.find(start, detail=True)
            if not found:
                self._require_bucket(self.path.partition("/")[0])
        named = {name.removeprefix(start): info for name, info in found.items() if name.startswith(start)}
        return {name: _listed(info) for name, info in named.items() if info["type"] == "file" and name[-1:] not in "/"}

    def _require_bucket(self, bucket: str) -> None:
        """Raises if the bucket is missing, which some clients list as empty. A login may lack the right to ask."""
        try:
            try:
                self.system.info(bucket)
            except FileNotFoundError:  # gcsfs also says so of an empty one whose metadata it may not read
                self.system.ls(bucket)
        except Exception as error:
            if not _is_forbidden(error):
                raise

    def download(self, name: str, path: Path) -> bool:
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._told(), suppress(FileNotFoundError):
            self.system.get_file(f"{self.path}/{name}", str(path))
            return True
        path.unlink(missing_ok=True)
        return False

    def upload(self, name: str, path: Path) -> None:
        with self._told():
            self.system.put_file(str(path), f"{self.path}/{name}")

    def claim(self, name: str) -> bool:
        with self._told(), suppress(FileExistsError):
            self.system.pipe_file(f"{self.path}/{name}", b"", mode="create")
            return True
        return False

    def delete(self, name: str) -> None:
        with self._told(), suppress(FileNotFoundError):
            self.system.rm_file(f"{self.path}/{name}")


def _is_forbidden(error: Exception) -> bool:
    """Whether an error of s3fs, adlfs or gcsfs says that access is denied."""
    is_azures = getattr(error, "status_code", None) == 403
    return isinstance(error, PermissionError) or is_azures or str(error).startswith("Forbidden")


def _listed(info: Mapping[str, Any]) -> RemoteFile:
    modified: dt.datetime = next(info[name] for name in MODIFIED if info.get(name))
    version = next((info[name] for name in VERSION if info.get(name)), modified)
    return RemoteFile(info["size"], modified.timestamp(), str(version))


class Volume(Remote):
    """A folder in a Unity Catalog volume, reached through Databricks' Files API."""

    def __init__(self, project: ParsedProject, root: str) -> None:
        from breadcrumbs.engines.databricks.api import DatabricksApi

        super().__init__(root)
        self.workspace = DatabricksApi(project)

    def files(self, folder: str) -> dict[str, RemoteFile]:
        found = self.workspace.files(f"{self.root}/{folder}".rstrip("/"))
        if not found and not self.workspace.has_folder(volume := "/".join(self.root.split("/")[:5])):
            raise BreadcrumbsError(f"{self.root} cannot be used: there is no volume {volume}.")
        return {name: RemoteFile(size, millis / 1000, str(millis)) for name, (size, millis) in found.items()}

    def download(self, name: str, path: Path) -> bool:
        return self.workspace.download(f"{self.root}/{name}", path)

    def upload(self, name: str, path: Path) -> None:
        self.workspace.upload(f"{self.root}/{name}", path)

    def claim(self, name: str) -> bool:
        return self.workspace.create_empty(f"{self.root}/{name}")

    def delete(self, name: str) -> None:
        self.workspace.delete(f"{self.root}/{name}")
