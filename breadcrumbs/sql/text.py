"""Writes names and values as SQL text. The project's own SQL is DuckDB's dialect; other engines translate it."""

import datetime as dt
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal


def quote(name: str) -> str:
    """Writes a name as an identifier."""

    return '"' + name.replace('"', '""') + '"'


def quote_all(names: Iterable[str], table: str = "") -> str:
    prefix = f"{table}." if table else ""
    return ", ".join(prefix + quote(name) for name in names)


def literal(value: object) -> str:
    """Writes a Python value as a constant. Instants are written as UTC without a zone, as they are stored."""
    match value:
        case None:
            return "null"
        case bool():
            return str(value).lower()
        case int():
            return str(value)
        case Decimal():
            return format(value, "f")
        case float():
            return f"cast('{value!r}' as double)"
        case str():
            return "'" + value.replace("'", "''").replace("\0", "' || chr(0) || '") + "'"
        case dt.datetime():
            utc = value.astimezone(dt.UTC).replace(tzinfo=None) if value.tzinfo else value
            return f"timestamp '{utc.isoformat(sep=' ')}'"
        case dt.date():
            return f"date '{value.isoformat()}'"
        case list() | tuple():
            return "[" + ", ".join(map(literal, value)) + "]"
        case Mapping():
            return "{" + ", ".join(f"{literal(key)}: {literal(item)}" for key, item in value.items()) + "}"
    raise TypeError(f"no SQL constant for a {type(value).__name__}")


@dataclass(frozen=True)
class Relation:
    """A table or view. In an f-string it is its quoted name. No catalog means the target's own."""

    schema: str
    name: str
    catalog: str | None = None

    def __str__(self) -> str:
        return ".".join(quote(part) for part in (self.catalog, self.schema, self.name) if part)

    @property
    def label(self) -> str:
        return f"{self.schema}.{self.name}"

    def suffixed(self, suffix: str) -> "Relation":
        return Relation(self.schema, self.name + suffix, self.catalog)


@dataclass(frozen=True)
class Column:
    """A column's name and type."""

    name: str
    type: str


def words_in(text: str) -> set[str]:
    """Gives its words in lower case, those of comments and literals too."""
    return set(re.findall(r"\w+", text.lower()))
