"""Writes files that other processes read."""

import os
from pathlib import Path


def write_whole(path: Path, text: str) -> None:
    """Replaces the file at once, so that no reader sees half of it."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)
