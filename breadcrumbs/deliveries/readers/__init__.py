"""Holds a reader for each file format. To add one, subclass `Reader` and name its suffixes here."""

import importlib
from collections.abc import Collection
from pathlib import PurePath

from breadcrumbs.deliveries.files.packing import COMPRESSIONS, Source
from breadcrumbs.deliveries.readers.base import Reader
from breadcrumbs.deliveries.refusal import Refusal
from breadcrumbs.state.history.terms import Terms

TEXT_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv", ".txt", ".dat", ""), "delimited.Delimited"),
    **dict.fromkeys((".jsonl", ".ndjson"), "json_lines.JsonLines"),
    ".json": "json_array.open_json",
}
FORMATS = {
    **TEXT_FORMATS,
    **{suffix + packed: reader for suffix, reader in TEXT_FORMATS.items() for packed in COMPRESSIONS},
    **dict.fromkeys((".parquet", ".pq"), "parquet.Parquet"),
    **dict.fromkeys((".xlsx", ".xlsm"), "workbook.Workbook"),
}


def open_reader(path: Source, terms: Terms, wanted: Collection[str]) -> Reader:
    suffixes = [suffix.lower() for suffix in PurePath(path.name).suffixes]
    suffix = next((ending for ending in ("".join(suffixes[-2:]), "".join(suffixes[-1:])) if ending in FORMATS), None)
    if suffix is None:
        raise Refusal(f"{path.suffix} files are not read; send CSV, TSV, JSON, Parquet or .xlsx, plain or in a .zip")
    module, name = FORMATS[suffix].split(".")
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)(path, terms, wanted)
