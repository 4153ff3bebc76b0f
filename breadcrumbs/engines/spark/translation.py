"""Translates our SQL into Spark's dialect, and Spark's values into Python's types."""

import base64
import datetime as dt
import functools
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from typing import Any

import sqlglot
from sqlglot import exp

from breadcrumbs.engines.core import Row, distinct_names
from breadcrumbs.errors import EngineError

Type = exp.DataType.Type
INSTANT = "yyyy-MM-dd HH:mm:ss.SSSSSS"


def translate(sql: str, dialect: str) -> str:
    try:
        tree = sqlglot.parse_one(sql, "duckdb")
    except sqlglot.errors.SqlglotError as error:
        raise EngineError(f"Cannot translate for {dialect}: {error}") from error
    for kind in list(tree.find_all(exp.DataType)):
        # Every session of ours is in UTC, and Hive's catalog and older Delta tables have no zoneless type.
        if kind.this in (Type.TIMESTAMP, Type.TIMESTAMPNTZ):
            kind.set("this", Type.TIMESTAMPTZ)
            constant = kind.parent.this if isinstance(kind.parent, exp.Cast) else None
            if isinstance(constant, exp.Literal) and constant.is_string and constant.this.count(":") == 2:
                constant.set("this", constant.this.removesuffix("Z") + "Z")  # a view may be read in another zone
        elif kind.this in (Type.VARCHAR, Type.TEXT):
            kind.set("this", Type.TEXT)
    for table in list(tree.find_all(exp.Table)):
        if when := table.args.get("when"):  # `at (version => 3)`
            table.set("when", None)
            table.set("version", exp.Version(this="VERSION", expression=when.expression, kind="AS OF"))
    # The server would put one of its own variables in place of ${name}, even inside a user's text.
    return tree.sql(dialect, copy=False).replace("${", r"$\u007B")


def only_reads(sql: str, dialect: str) -> bool:
    try:
        trees = [tree for tree in sqlglot.parse(sql, dialect) if tree]
    except sqlglot.errors.SqlglotError as error:
        raise EngineError(str(error)) from error
    if len(trees) != 1:
        return False
    [tree] = trees
    shows = isinstance(tree, exp.Describe | exp.Show) or (isinstance(tree, exp.Command) and tree.name.upper() == "SHOW")
    return shows or (isinstance(tree, exp.Query | exp.Values) and not tree.find(exp.DML, exp.Into))


def bare_query(sql: str, dialect: str) -> str | None:
    """A query without its closing semicolon, or None for a statement of another kind."""
    if sql.lstrip()[:6].lower() == "select" and ";" not in sql:
        return sql
    if sql.lstrip()[:4].lower() in ("crea", "inse", "drop", "alte", "show", "desc"):
        return None
    try:
        tokens = [token for token in sqlglot.tokenize(sql, dialect) if token.token_type != sqlglot.TokenType.SEMICOLON]
    except sqlglot.errors.SqlglotError:
        return None  # the server says what is wrong with it
    asks = tokens and tokens[0].text.lower() in ("select", "with", "(", "values", "from", "table")
    return sql[: tokens[-1].end + 1] if asks else None


@functools.cache
def as_json(native_query: str) -> str:
    """Has each row come as JSON, beside its types. Servers print nested values and instants each in a lossy way."""
    options = f"'timestampFormat', '{INSTANT}', 'timestampNTZFormat', '{INSTANT}', 'ignoreNullFields', 'false'"
    return f"select to_json(struct(*), map({options})), typeof(struct(*)) from (\n{native_query}\n) as result"


def typed_rows(rows: Sequence[Sequence[str]]) -> list[Row]:
    """Reads the result of `as_json`."""
    if not rows:
        return []
    given = [name for name, _ in json.loads(rows[0][0], object_pairs_hook=list)]  # a name may repeat
    readers = list(zip(distinct_names(given), map(decoder, _field_types(rows[0][1], given)), strict=True))
    records = (json.loads(text, parse_float=Decimal, object_pairs_hook=_Pairs) for text, _ in rows)
    return [{name: read(value) for (name, read), value in zip(readers, one.all, strict=True)} for one in records]


class _Pairs(dict[str, Any]):
    """A JSON object that also has `all` its values, those of repeated names too."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.all = [value for _, value in pairs]


def _field_types(struct: str, names: Sequence[str]) -> Iterator[str]:
    """Parts `struct<a:int,b:string>` by its known names, which it does not quote."""
    start = len(f"struct<{names[0]}:")
    for name in names[1:]:
        end = struct.index(f",{name}:", start)
        # The same name may be a nested field's.
        while struct.count("<", start, end) > struct.count(">", start, end) and f",{name}:" in struct[end + 1 :]:
            end = struct.index(f",{name}:", end + 1)
        yield struct[start:end]
        start = end + len(f",{name}:")
    yield struct[start:-1]


def decoder(type_text: str) -> Callable[[Any], Any]:
    """Turns a value of this type, as JSON or text gives it, into what DuckDB would return."""
    try:
        return _decoder(exp.DataType.build(type_text, "spark"))
    except sqlglot.errors.SqlglotError:
        return lambda value: value


def _decoder(kind: exp.DataType) -> Callable[[Any], Any]:
    read = _reader(kind)
    return lambda value: None if value is None else read(value)


def _reader(kind: exp.DataType) -> Callable[[Any], Any]:
    if kind.this == Type.STRUCT:
        fields = {field.name: _decoder(field.args["kind"]) for field in kind.expressions}
        return lambda value: {name: read(value.get(name)) for name, read in fields.items()}
    if kind.this in (Type.ARRAY, Type.MAP):
        first, last = _decoder(kind.expressions[0]), _decoder(kind.expressions[-1])
        if kind.this == Type.ARRAY:
            return lambda value: [last(item) for item in value]
        return lambda value: {first(key): last(item) for key, item in value.items()}
    if kind.this in exp.DataType.INTEGER_TYPES:
        return int
    readers: dict[Any, Callable[[Any], Any]] = {
        Type.DECIMAL: Decimal,
        **dict.fromkeys((Type.DOUBLE, Type.FLOAT), float),
        Type.BOOLEAN: lambda value: value in (True, "true"),
        Type.DATE: dt.date.fromisoformat,
        **dict.fromkeys((Type.TIMESTAMP, Type.TIMESTAMPTZ, Type.TIMESTAMPLTZ, Type.TIMESTAMPNTZ), _instant),
        **dict.fromkeys((Type.BINARY, Type.VARBINARY), base64.b64decode),
    }
    return readers.get(kind.this, lambda value: value)


def _instant(text: str) -> dt.datetime:
    instant = dt.datetime.fromisoformat(text)
    return instant.astimezone(dt.UTC).replace(tzinfo=None) if instant.tzinfo else instant


def is_not_found(error: Exception) -> bool:
    """Whether the engine said that a table, a view or its schema does not exist."""
    return any(sign in str(error) for sign in ("TABLE_OR_VIEW_NOT_FOUND", "SCHEMA_NOT_FOUND"))


@contextmanager
def unless_absent() -> Iterator[None]:
    """Passes over the error for a table, a view or a schema that does not exist."""
    try:
        yield
    except EngineError as error:
        if not is_not_found(error):
            raise
