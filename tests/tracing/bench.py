"""The fixture tables twice over: bare, as the judge sees them, and with hidden columns, as a model does."""

import datetime as dt
import re
from collections import Counter
from pathlib import Path

import duckdb

from breadcrumbs.sql import capsule
from breadcrumbs.sql.steps import Table, parse
from breadcrumbs.sql.text import Column, Relation, quote
from breadcrumbs.sql.tracing import Provenance, trace

FIXTURES = Path(__file__).parents[1] / "fixtures" / "sql"
BUILD = capsule.Build("run-1", "abc123", "1.0", dt.datetime(2025, 10, 1, 12))


def cases(portable=False):
    """Each query of the fixture files by name. A heading that ends in `(duckdb)` is for that engine alone."""
    found = {}
    for path in sorted(FIXTURES.glob("*.sql")):
        for name, only, sql in re.findall(r"^-- (\w+)( \(duckdb\))?\n(.*?;)$", path.read_text(), re.M | re.S):
            if not (portable and only):
                found[f"{path.stem}.{name}"] = sql
    return found


def tag(name):
    return f"src.{name}@2025-10-01#1"


class Bench:
    def __init__(self, setup=None):
        self.bare, self.db = (duckdb.connect(config={"threads": 1}) for _ in range(2))
        self.tables, self.inputs = {}, {}
        for connection in (self.bare, self.db):
            connection.execute(setup or (FIXTURES / "tables.sql").read_text())
        for (name,) in self.bare.execute("show tables").fetchall():
            route = capsule.Route((f"loaded:{name}",), (f"src.{name}",))
            stamp = capsule.constant_capsule([tag(name)], route, BUILD)
            self.db.execute(
                f"create or replace table {quote(name)} as select *, rowid as sk, {stamp} as trace from {quote(name)}"
            )
            self._register(name, ("sk", "trace"), Provenance([tag(name)], [route], certain=True))

    def _register(self, name, hidden, provenance):
        columns = [
            Column(*row[:2]) for row in self.db.execute(f"describe {quote(name)}").fetchall() if row[0] not in hidden
        ]
        self.tables[name.lower()] = Table(name, Relation("main", name), columns, hidden, {"email"})
        self.inputs[name] = provenance

    def parse(self, sql, dialect="duckdb"):
        return parse(sql, dialect, lambda relation: self.tables.get(relation.name.lower()), self._ask)

    def _ask(self, sql):
        return [value for (value,) in self.db.execute(sql).fetchall()]

    def trace(self, sql, inputs=None, **options):
        return trace(self.parse(sql), inputs or self.inputs, BUILD, **options)

    def rows(self, sql, **options):
        """The traced query's rows, as dicts."""
        result = self.db.execute(self.trace(sql, **options).sql)
        return [dict(zip([d[0] for d in result.description], row, strict=True)) for row in result.fetchall()]

    def build(self, name, sql, **options):
        """Stores a model, for later queries to read."""
        traced = self.trace(sql, **options)
        self.db.execute(f"create or replace table {name} as {traced.sql}")
        tags = {tag for table in self.parse(sql).inputs for tag in self.inputs[table.name].tags}
        self._register(name, ("trace",), Provenance(tags, traced.routes, certain=True))
        return traced


def stored(connection, sql):
    """Names with types, and rows, as a table made from the query has them."""
    connection.execute(f"create or replace temp table result as {sql}")
    columns = [row[:2] for row in connection.execute("describe result").fetchall()]
    return columns, connection.execute("select * from result").fetchall()


def bag(rows):
    return Counter(map(repr, rows))
