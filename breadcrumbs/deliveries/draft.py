"""Drafts a contract from a sample file. A column gets a type only if the loader would read every value as one."""

import datetime as dt
import itertools
import re
from pathlib import Path
from typing import Any

import duckdb

from breadcrumbs.deliveries.files import landing
from breadcrumbs.deliveries.readers import open_reader
from breadcrumbs.deliveries.staging.raw import Parts, raw_files, reading
from breadcrumbs.deliveries.values import spellings
from breadcrumbs.deliveries.values.numbers import matches
from breadcrumbs.engines import Warehouse
from breadcrumbs.engines.core import distinct_names
from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse
from breadcrumbs.errors import UsageError
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.history.contract import Contract, DeclaredColumn, plain_name
from breadcrumbs.state.history.terms import Terms

SAMPLE_ROWS = 100_000
KEY_SEARCH_COLUMNS = 8
TYPES = ("bigint", "date", "timestamp", "decimal(38,12)", "double", "boolean")


def draft(path: Path, dataset: str, options: dict[str, str]) -> tuple[dict[str, Any], list[str]]:
    """Drafts a dbt sources file from a sample. Returns it as data, with advice for whoever reviews it."""
    files = landing.parts_of(path) if path.exists() else {}
    if not files:
        raise UsageError(f"There is no file {path}.")
    terms = Terms.model_validate({"key": "?", **options})
    name, first = next(iter(files.items()))
    with reading(name):
        headers = [header for header in open_reader(first, terms, ()).headers if header.strip()]
    if len(set(map(plain_name, headers))) < len(headers) or not headers:
        raise UsageError(f"{name} needs a header with a different name for each column.")
    fields = tuple(DeclaredColumn(header, "varchar", f"c{n}") for n, header in enumerate(headers))
    as_text = Contract(dataset, Relation("", ""), fields, terms.model_copy(update={"key": (headers[0],)}))
    with duckdb.connect() as connection:
        warehouse = DuckDBWarehouse(connection)
        with raw_files(warehouse, Parts(as_text, files, dt.date.min)) as raw:
            texts = ", ".join(f"nullif(trim({raw.roles[f.slot]}), '') as {f.slot}" for f in fields)
            filled = f"coalesce({', '.join(raw.roles.values())}) is not null"
            sample = warehouse.scratch(
                f"select {texts} from {raw.scan()} where shape is null and {filled} limit {SAMPLE_ROWS}"
            )
        types = [_type_of(warehouse, sample, field, terms) for field in fields]
        key = _key_of(warehouse, sample, [field.slot for field in fields])
    names = distinct_names(map(_column_name, headers))
    columns = [
        {"name": name, "data_type": type_}
        | ({} if plain_name(name) == plain_name(header) else {"config": {"meta": {"header": header}}})
        for name, type_, header in zip(names, types, headers, strict=True)
    ]
    contract = {"key": [names[int(slot[1:])] for slot in key or ["c0"]], "mode": "snapshot", **options}
    source, _, table = dataset.partition(".")
    entry = {"name": table, "config": {"meta": {"breadcrumbs": contract}}, "columns": columns}
    advice = (
        "The key is unique in this sample; check that it always is." if key else "No unique key was found: choose one."
    )
    return {"version": 2, "sources": [{"name": source, "tables": [entry]}]}, [advice]


def _column_name(header: str) -> str:
    name = re.sub(r"\W+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", header)).strip("_").lower() or "column"
    return "trace_value" if name == "trace" else name


def _type_of(warehouse: Warehouse, sample: Relation, field: DeclaredColumn, terms: Terms) -> str:
    texts = warehouse.scratch(
        f"select distinct {field.slot} as x_c, null as shape from {sample} where {field.slot} is not null"
    )
    code = matches("x_c", r"[+]\d+|0\d.*") + " and " + matches("x_c", r"[+\d]+")  # 007 and +4420 are not numbers
    if warehouse.value(f"select count(*) = 0 or bool_or({code}) from {texts}"):
        return "string"
    for type_ in TYPES:
        typed = DeclaredColumn(field.name, type_, "c")
        plain = f"(select *, {spellings.value('x_c', typed, None)} as c from {texts})"
        one_column = Contract("", Relation("", ""), (typed,), terms)
        style = None if type_ == "boolean" else spellings.shown_styles(warehouse, one_column, plain).get("c")
        values = f"(select {spellings.value('x_c', typed, style)} as c from {texts})"
        if warehouse.value(f"select count(c) = count(*) from {values}"):
            return _fitted(warehouse, values) if type_.startswith("decimal") else type_
    return "string"


def _fitted(warehouse: Warehouse, values: str) -> str:
    fraction, whole = (
        f"max(length({part}))" for part in ("rtrim(split_part(c::varchar, '.', 2), '0')", "trunc(c)::varchar")
    )
    [row] = warehouse.query(f"select greatest({fraction}, 2) as scale, {whole} as whole from {values}")
    return f"decimal({18 if row['whole'] + row['scale'] <= 16 else 38},{row['scale']})"


def _key_of(warehouse: Warehouse, sample: Relation, slots: list[str]) -> list[str]:
    for size in (1, 2, 3):
        for key in itertools.combinations(slots if size == 1 else slots[:KEY_SEARCH_COLUMNS], size):
            filled = " and ".join(f"{slot} is not null" for slot in key)
            unique = f"count(distinct ({', '.join(key)})) filter (where {filled}) = count(*) and count(*) > 0"
            if warehouse.value(f"select {unique} from {sample}"):
                return list(key)
    return []
