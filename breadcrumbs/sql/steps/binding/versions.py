"""Finds where SQL reads a table as it was earlier: `version as of`, `timestamp as of` and `@v1`."""

import re
from contextlib import suppress

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from breadcrumbs.sql.dialects import dialect_named

GAP = r"(?:\s|--[^\n]*\n|/\*(?:(?!\*/).)*\*/)"
SUFFIX = re.compile(r"@v?\d+", re.I)
CLAUSE = re.compile(
    rf"{GAP}*(?:for{GAP}+)?(?:version|system_version|timestamp|system_time){GAP}+as{GAP}+of\b", re.I | re.S
)
LONGEST_EXPRESSION = 60  # tokens


def may_name_version(sql: str, dialect: str) -> bool:
    """Says quickly whether SQL may read an earlier version of a table. A string or a comment can also pass."""
    return dialect_named(dialect).has_time_travel and bool(re.search(rf"@v?\d|\bas{GAP}+of\b", sql, re.I | re.S))


def version_after(sql: str, dialect: str, end: int) -> str:
    """Gives the text that chooses a version of the table whose name ends at `end`, or nothing."""
    if not dialect_named(dialect).has_time_travel:
        return ""
    if suffix := SUFFIX.match(sql, end):
        return suffix[0]
    if not (clause := CLAUSE.match(sql, end)):
        return ""
    # Nothing marks where the expression stops, so the longest one that parses is taken.
    rest = sql[clause.end() :]
    for token in reversed(sqlglot.tokenize(rest, dialect)[:LONGEST_EXPRESSION]):
        with suppress(SqlglotError):
            if ";" not in token.text and sqlglot.parse_one(rest[: token.end + 1], dialect, into=exp.Condition):
                return clause[0] + rest[: token.end + 1]
    return clause[0]
