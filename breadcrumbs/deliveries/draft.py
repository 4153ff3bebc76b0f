"""Drafts a contract from a sample file, and tries it on that sample with the loader itself."""

import datetime as dt
import itertools
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import duckdb

from breadcrumbs.deliveries.draft_types import Guess, guess_type
from breadcrumbs.deliveries.files import landing
from breadcrumbs.deliveries.files.control import SUFFIXES
from breadcrumbs.deliveries.files.packing import Source, unzipped
from breadcrumbs.deliveries.judge import Judge, Judged
from breadcrumbs.deliveries.readers import open_reader
from breadcrumbs.deliveries.staging.raw import Parts, raw_files, reading
from breadcrumbs.deliveries.trailers.sums import among
from breadcrumbs.engines import Warehouse
from breadcrumbs.engines.core import distinct_names
from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse
from breadcrumbs.errors import UsageError
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.history.contract import Contract, DeclaredColumn, plain_name
from breadcrumbs.state.history.store import count_of, listed
from breadcrumbs.state.history.terms import Terms
from breadcrumbs.state.history.types import canonical, is_numeric

KEY_SEARCH_COLUMNS = 8


def draft(path: Path, dataset: str, options: dict[str, str]) -> tuple[dict[str, Any], list[str]]:
    """Drafts a dbt sources file from a sample. Returns it as data, with advice for whoever reviews it."""
    found = unzipped(landing.parts_of(path)) if path.exists() else {}
    if not (files := {name: file for name, file in found.items() if not name.endswith(SUFFIXES)}):
        raise UsageError(f"There is no data file in {path}." if path.exists() else f"There is no file {path}.")
    with duckdb.connect() as connection:
        sample = Sample(DuckDBWarehouse(connection), files, options)
        advice = sample.settle()
    names = dict(zip(sample.headers, distinct_names(map(_column_name, sample.headers)), strict=True))
    columns = []
    for header, name in names.items():
        meta: dict[str, Any] = {} if plain_name(name) == plain_name(header) else {"header": header}
        meta |= {"null_values": words} if (words := sample.own_nulls(header)) else {}
        entry = {"name": name, "data_type": sample.guesses[header].type}
        columns.append(entry | ({"config": {"meta": meta}} if meta else {}))
    contract = {"key": [names[header] for header in sample.key], "mode": "snapshot", **sample.settings}
    source, _, table = dataset.partition(".")
    declared = {"name": table, "config": {"meta": {"breadcrumbs": contract}}, "columns": columns}
    return {"version": 2, "sources": [{"name": source, "tables": [declared]}]}, advice


def _column_name(header: str) -> str:
    name = re.sub(r"\W+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", header)).strip("_").lower() or "column"
    return "trace_value" if name == "trace" else name


class Sample:
    """A sample file, and the contract that is taking shape for it."""

    def __init__(self, warehouse: Warehouse, files: Mapping[str, Source], options: Mapping[str, str]) -> None:
        self.warehouse, self.files, self.settings = warehouse, files, dict[str, Any](options)
        name, first = next(iter(files.items()))
        with reading(name):
            reader = open_reader(first, Terms.model_validate({"key": "?", **options}), ())
        self.headers = [header for header in reader.headers if header.strip()]
        if len(set(map(plain_name, self.headers))) < len(self.headers) or not self.headers:
            raise UsageError(f"{name} needs a header with a different name for each column.")
        self.delimiter = getattr(reader, "delimiter", ",")
        self.slots = {header: f"c{n}" for n, header in enumerate(self.headers)}
        self.guesses, self.key = dict.fromkeys(self.headers, Guess()), self.headers[:1]
        self._in_text: set[str] = set()  # words for no value that a text column has too

    def own_nulls(self, header: str) -> list[str]:
        return sorted(self._in_text.intersection(self.guesses[header].nulls))

    @contextmanager
    def _judged(self, **settings: Any) -> Iterator[tuple[Judge, Judged]]:
        fields = tuple(
            DeclaredColumn(name, canonical(one.type), self.slots[name], null_values=tuple(self.own_nulls(name)))
            for name, one in self.guesses.items()
        )
        terms = Terms.model_validate({"key": self.key, **self.settings, **settings})
        contract = Contract("sample", Relation("", ""), fields, terms)
        with raw_files(self.warehouse, Parts(contract, self.files, dt.date.min)) as raw:
            judge = Judge(self.warehouse, contract, raw)
            yield judge, judge.judge()

    def settle(self) -> list[str]:
        """Chooses types, settings and key. Gives the advice."""
        with self._judged(allow_empty_key=True) as (judge, judged):
            records = self._records(judge, judged)
        self.guesses = {
            name: guess_type(self.warehouse, records, f"x_{slot}", name) for name, slot in self.slots.items()
        }
        advice = [f"{name}: {one.advice}" for name, one in self.guesses.items() if one.advice]
        self._choose_nulls(records)
        advice += self._choose_marks()
        with self._judged(allow_empty_key=True) as (judge, judged):
            records = self._records(judge, judged)
        unread = (f"{count_of(f'{slot} is null and x_{slot} is not null')} as {slot}" for slot in self.slots.values())
        [failed] = self.warehouse.query(f"select {', '.join(unread)} from {records}")
        for name in (name for name, slot in self.slots.items() if failed[slot]):
            advice += (
                []
                if self.guesses[name].advice
                else [f"{name} is text, since some values are no {self.guesses[name].type}."]
            )
            self.guesses[name] = replace(self.guesses[name], type="string")
        advice.insert(0, self._choose_key(records))
        with self._judged() as (_, judged):
            trailers = judged.trailers
            said = [*judged.spelt.notes, *trailers.notes[-3:], *trailers.doubts[:3], *trailers.wrong_counts]
            advice += [f"{one[0].upper()}{one[1:]}." for one in (*said, *trailers.wrong_totals)]
            if bad := judged.counts["bad"]:
                line = self.warehouse.value(f"select min(line) from {judged.rows} as j where verdict = 'bad'")
                advice.append(f"{bad:,} of the sample's records would be quarantined, the first on line {line}.")
        return advice

    def _records(self, judge: Judge, judged: Judged) -> Relation:
        """Stores each whole record's texts and values. A row that may be a trailer has no say in the types."""
        apart = [among(lines, single=judge.raw.single) for lines in (judged.trailers.lines, judged.trailers.doubted)]
        items = ", ".join(f"{slot}, x_{slot}" for slot in self.slots.values())
        filled = " or ".join(f"trim(x_{slot}) <> ''" for slot in self.slots.values())
        typed = judge.typed(judged.spelt.styles, f"shape is null and not {apart[0]} and not {apart[1]}")
        return self.warehouse.scratch(f"select {items} from {typed} as t where {filled}")

    def _choose_nulls(self, records: Relation) -> None:
        """Lists the words for no value for the whole file, but for those that a text column holds, such as `NA`."""
        if not (words := {word for one in self.guesses.values() for word in one.nulls}):
            return
        for name in (name for name, one in self.guesses.items() if one.type == "string"):
            held = f"select distinct x_{self.slots[name]} as word from {records} where word in ({listed(words)})"
            self._in_text.update(row["word"] for row in self.warehouse.query(held))
        self.settings |= {"null_values": sorted(words - self._in_text)} if words - self._in_text else {}

    def _choose_marks(self) -> list[str]:
        """States what the sample's numbers need and do not prove."""
        numbers, advice = [one for one in self.guesses.values() if is_numeric(canonical(one.type))], []
        if any(one.needs_mark for one in numbers) and not any(one.proves_mark for one in numbers):
            self.settings["decimal_mark"] = "," if self.delimiter == ";" else "."
            advice.append("The sample does not prove its decimal mark, so `decimal_mark` is a guess: check it.")
        if any(one.has_sides for one in numbers):
            self.settings["negative"] = "debit"
            advice.append("Amounts marked DR are taken to be negative, as on a bank statement: check `negative`.")
        return advice

    def _choose_key(self, records: Relation) -> str:
        values = {
            name: f"case when trim(x_{slot}) <> '' then {'x_' * (self.guesses[name].type == 'string')}{slot} end"
            for name, slot in self.slots.items()
        }
        # An amount that happens to be unique is the last resort.
        names = [name for name in self.headers if not self.guesses[name].type.startswith(("decimal", "double"))]
        few = (itertools.combinations(names if size == 1 else names[:KEY_SEARCH_COLUMNS], size) for size in (1, 2, 3))
        keys = [*itertools.chain(*few), *(self.headers[: n + 1] for n in range(KEY_SEARCH_COLUMNS)), self.headers]
        for may_be_empty, key in itertools.product((False, True), keys):
            filled = "true" if may_be_empty else " and ".join(f"{values[name]} is not null" for name in key)
            different = f"count(distinct row({', '.join(values[name] for name in key)})) filter (where {filled})"
            if self.warehouse.value(f"select {different} = count(*) and count(*) > 0 from {records}"):
                self.key = list(key)
                self.settings |= {"allow_empty_key": True} if may_be_empty else {}
                return "The key is unique in this sample; check that it always is."
        return "No unique key was found: choose one."
