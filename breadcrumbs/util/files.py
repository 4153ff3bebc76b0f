"""Writes files that other processes read, and opens the file system behind a URL."""

import os
import re
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, Timeout

from breadcrumbs.errors import UsageError

EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "abfs": "azure", "abfss": "azure"}


def write_whole(path: Path, text: str) -> None:
    """Replaces the file at once, so that no reader sees half of it."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def is_locked(lock: BaseFileLock) -> bool:
    """Whether another holder has the lock."""
    try:
        with lock.acquire(timeout=0):
            return False
    except Timeout:
        return True


def is_url(place: str) -> bool:
    return bool(re.match(r"\w{2,}://", place))


def file_system(url: str) -> tuple[Any, str]:
    """Gives fsspec's file system, which logs in as its cloud's own tools do, and the path in it."""
    import fsspec

    try:
        system, path = fsspec.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        extra = EXTRAS.get(url.partition(":")[0])
        advice = f"pip install 'data-breadcrumbs[{extra}]'" if extra and isinstance(error, ImportError) else error
        raise UsageError(f"{url} cannot be opened: {advice}") from None
    return system, path.rstrip("/")
