"""Writes a sealed table's rows as Parquet with real types, and says which type each column should have there."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from breadcrumbs.engines import Warehouse
from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.sameness import FLOAT, INTEGER
from breadcrumbs.sql.text import Column, literal, quote
from breadcrumbs.state.catalog.sealed_checksums import DECIMAL, TIMESTAMP, WITH_ZONE, canonical_text, from_canonical

TEXT, ANY_DECIMAL = "VARCHAR", "DECIMAL"


def parquet_type(type_: str, dialect: str) -> str:
    """Gives DuckDB's name for the type in which an engine's column is stored, if all its values fit."""
    if INTEGER.fullmatch(type_):
        return "DECIMAL(38,0)" if "huge" in type_.lower() else type_
    if DECIMAL.fullmatch(type_):
        precision = re.search(r"\d+", type_)
        return type_ if precision and int(precision[0]) <= 38 and "-" not in type_ else ANY_DECIMAL
    if TIMESTAMP.fullmatch(type_):
        is_instant = type_ == "timestamp" and dialect_named(dialect).timestamp_is_instant
        return "TIMESTAMPTZ" if is_instant or WITH_ZONE.search(type_) else "TIMESTAMP"
    is_alike = FLOAT.fullmatch(type_) or type_.lower() in ("date", "boolean", "uuid")
    return type_ if is_alike or dialect == DuckDBWarehouse.dialect else TEXT


def scan_of(path: Path) -> str:
    return f"read_parquet({literal(str(path))}, hive_partitioning = false)"


def columns_in(engine: Warehouse, path: Path) -> list[Column]:
    return engine.query_columns(f"from {scan_of(path)}")


def write_parquet(warehouse: Warehouse, native_table: str, columns: Sequence[Column], path: Path) -> None:
    """Stores a table. A column is left as its canonical texts unless each is seen to come back from its type."""
    with (
        tempfile.TemporaryDirectory(dir=path.parent) as folder,
        duckdb.connect(config={"temp_directory": folder}) as own,
    ):
        texts, local = Path(folder, "texts.parquet"), DuckDBWarehouse(own)
        local.run("set TimeZone = 'UTC'; set enable_progress_bar = false; set memory_limit = '2GB'")
        _write_texts(warehouse, native_table, columns, texts)
        wanted = [_fitted(local, texts, n, parquet_type(c.type, warehouse.dialect)) for n, c in enumerate(columns)]
        while True:
            typed = (f"{from_canonical(one)} as {quote(c.name)}" for one, c in zip(wanted, columns, strict=True))
            rows = f"select {', '.join(typed)} from {scan_of(texts)}"
            local.run(f"copy ({rows}) to {literal(str(path))} (format parquet, compression zstd)")
            if not (lost := _lost(local, path, texts, wanted)):
                return
            wanted = [Column(one.name, TEXT) if one in lost else one for one in wanted]


def _write_texts(warehouse: Warehouse, native_table: str, columns: Sequence[Column], path: Path) -> None:
    texts = ", ".join(f"{canonical_text(warehouse, column)} as c{n}" for n, column in enumerate(columns))
    with warehouse.settings.printing_alike(in_utc=True):
        batches = warehouse.batches(f"select {texts} from {native_table} as t")
        with pq.ParquetWriter(path, batches.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)


def _fitted(local: Warehouse, texts: Path, place: int, type_: str) -> Column:
    """Gives a column of the texts with the type to try: for a number without a scale, the largest that it has."""
    name = f"c{place}"
    if type_ == ANY_DECIMAL:
        scale = local.value(f"select max(length(split_part({name}, '.', 2))) from {scan_of(texts)}") or 0
        type_ = f"DECIMAL(38,{min(scale and max(scale, 2), 38)})"
    try:
        probe = literal(str(texts.with_name("probe.parquet")))
        local.run(f"copy (select {from_canonical(Column(name, type_))} from {scan_of(texts)} limit 1) to {probe}")
        return Column(name, local.value(f"select typeof(cast(null as {type_}))"))
    except EngineError:  # a type of the user's, or one that Parquet lacks
        return Column(name, TEXT)


def _lost(local: Warehouse, path: Path, texts: Path, wanted: Sequence[Column]) -> list[Column]:
    """Lists the columns that do not give their texts again."""
    stored = [Column(f"v{n}", column.type) for n, column in enumerate(columns_in(local, path))]
    pairs = [(one, back) for one, back in zip(wanted, stored, strict=True) if one.type != TEXT]
    if not pairs:
        return []
    tests = ", ".join(f"bool_or({canonical_text(local, back)} is distinct from {one.name})" for one, back in pairs)
    both = f"{scan_of(path)} as v({', '.join(one.name for one in stored)}) positional join {scan_of(texts)}"
    differs = local.run(f"select {tests} from {both}")[0].values()
    return [one for (one, back), is_lost in zip(pairs, differs, strict=True) if is_lost or one.type != back.type]
