"""Reads any SQL statement, such as a hook's, as far as what it reads and writes."""

import itertools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from sqlglot import Dialect, exp
from sqlglot.errors import SqlglotError
from sqlglot.tokens import Token, TokenType

from breadcrumbs.sql.steps.binding.functions import cte_references, is_known, is_volatile
from breadcrumbs.sql.steps.binding.verbatim import StatementText
from breadcrumbs.sql.steps.binding.versions import version_after
from breadcrumbs.sql.text import Relation

logging.getLogger("sqlglot").setLevel(logging.ERROR)  # it warns of each statement that it cannot parse

# A write changes a table's rows or columns. A setting changes what later SQL means. Upkeep changes neither.
Kind = Literal["query", "write", "setting", "upkeep", "unknown"]

UPKEEP = frozenset(
    ["analyze", "begin", "checkpoint", "comment", "commit", "grant", "optimize", "refresh", "revoke", "vacuum"]
)
SETTINGS = frozenset(["install", "load", "pragma", "reset", "set", "use"])
WRITES = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.TruncateTable, exp.Alter, exp.Create, exp.Drop, exp.Copy)
GENERATORS = (exp.GenerateSeries, exp.Unnest, exp.Explode)


@dataclass(frozen=True)
class Name:
    """Where a statement names a table. The places count from the start of the whole text."""

    relation: Relation
    start: int
    end: int
    aliased: bool = False
    replaceable: bool = False  # a subquery may stand there


@dataclass(frozen=True)
class Statement:
    """The kind of one SQL statement, and the tables that it reads and writes."""

    start: int
    end: int
    kind: Kind
    words: frozenset[str] = frozenset()  # its names and keywords, in lower case
    reads: tuple[Name, ...] = ()
    targets: tuple[Name, ...] = ()
    qualifiers: tuple[Name, ...] = ()  # `schema.table` in front of a column
    creates: bool = False  # its target holds only what it puts there
    by_position: bool = False  # it fills its target's columns in order, and does not list them
    outside: str | None = None  # a file or table function that it reads
    volatile: bool = False


@lru_cache(maxsize=256)
def read_statements(sql: str, dialect: str) -> tuple[Statement, ...]:
    """Reads each statement of the text. One that cannot be parsed is of the kind `unknown`."""
    try:
        tokens = Dialect.get_or_raise(dialect).tokenize(sql)
    except SqlglotError:
        return (Statement(0, len(sql), "unknown"),)
    groups = itertools.groupby(tokens, lambda token: token.token_type == TokenType.SEMICOLON)
    return tuple(_statement(sql, dialect, list(group)) for is_end, group in groups if not is_end)


def _statement(sql: str, dialect: str, tokens: Sequence[Token]) -> Statement:
    start, verb = tokens[0].start, tokens[0].text.lower().split()[0] if tokens[0].text.strip() else ""
    end = max(token.end for token in tokens) + 1
    words = frozenset(token.text.lower() for token in tokens if token.token_type != TokenType.STRING)
    if verb in UPKEEP or verb in SETTINGS:
        return Statement(start, end, "upkeep" if verb in UPKEEP else "setting", words)
    try:
        tree = Dialect.get_or_raise(dialect).parser().parse(list(tokens), sql)[0]
    except (SqlglotError, RecursionError):
        tree = None
    if tree is None or (kind := _kind(tree)) not in ("query", "write"):
        return Statement(start, end, "unknown" if tree is None else kind, words)
    targets = _targets(tree)
    source = StatementText(sql[start:end], dialect)
    ctes = {start + place for place in cte_references(source)}
    others = [table for table in tree.find_all(exp.Table) if not any(table is target for target in targets)]
    named = [table for table in others if _is_name(table)]
    outside = [table.this.sql(dialect) for table in others if not _is_name(table) and _is_outside(table)]
    reads = [_name(table) for table in named if table.db or table.this.meta["start"] not in ctes]
    is_copy_in = isinstance(tree, exp.Copy) and bool(tree.args.get("kind"))
    return Statement(
        *(start, end, kind, words),
        reads=tuple(
            replace(name, replaceable=False) if version_after(sql, dialect, name.end) else name for name in reads
        ),
        targets=tuple(_name(table) for table in targets if _is_name(table)),
        qualifiers=tuple(_qualifiers(tree)),
        creates=isinstance(tree, exp.Create) and not tree.args.get("exists"),
        by_position=(is_copy_in or (isinstance(tree, exp.Insert) and not tree.args.get("by_name")))
        and isinstance(tree.this, exp.Table)
        and not tree.this.args.get("partition"),
        outside="a file" if is_copy_in else next((call.partition("(")[0].lower() + "()" for call in outside), None),
        volatile=is_volatile(source)
        or not all(is_known(dialect, call.name.lower()) for call in tree.find_all(exp.Anonymous)),
    )


def _kind(tree: exp.Expr) -> Kind:
    if isinstance(tree, exp.Create | exp.Drop | exp.Alter):
        what = str(tree.args.get("kind")).upper()
        if what not in ("TABLE", "VIEW"):
            upkeep = what == "INDEX" or (what == "SCHEMA" and isinstance(tree, exp.Create))
            return "upkeep" if upkeep else "setting" if what in ("MACRO", "FUNCTION", "TYPE") else "unknown"
    if isinstance(tree, WRITES):
        return "write"
    return "query" if isinstance(tree, exp.Query | exp.Values | exp.Pivot | exp.Describe | exp.Summarize) else "unknown"


def _targets(tree: exp.Expr) -> list[exp.Table]:
    if not isinstance(tree, WRITES) or (isinstance(tree, exp.Copy) and not tree.args.get("kind")):
        return []
    listed = tree.args.get("tables") or (tree.expressions if isinstance(tree, exp.TruncateTable) else [tree.this])
    renamed = [action.this for action in tree.find_all(exp.AlterRename)]
    found = (node.this if isinstance(node, exp.Schema) else node for node in (*listed, *renamed))
    return [node for node in found if isinstance(node, exp.Table)]


def _is_name(table: exp.Table) -> bool:
    return isinstance(table.this, exp.Identifier) and all("start" in part.meta for part in table.parts)


def _is_outside(table: exp.Table) -> bool:
    return table.this is not None and not isinstance(table.this, GENERATORS)


def _name(table: exp.Table) -> Name:
    in_query = isinstance(table.parent, exp.From | exp.Join | exp.Copy | exp.Pivot | exp.Describe | exp.Summarize)
    return Name(
        Relation(table.db, table.name, table.catalog or None),
        *(table.parts[0].meta["start"], table.parts[-1].meta["end"] + 1),
        # Where there is no `from`, there is no place for an alias either.
        aliased=bool(table.alias) or isinstance(table.parent, exp.Copy | exp.Pivot | exp.Describe | exp.Summarize),
        replaceable=(in_query or table.arg_key == "using") and not table.args.get("version"),
    )


def _qualifiers(tree: exp.Expr) -> Iterator[Name]:
    for column in tree.find_all(exp.Column):
        parts = [column.args[name] for name in ("catalog", "db", "table") if column.args.get(name)]
        if column.db and all("start" in part.meta for part in parts):
            relation = Relation(column.db, column.table, column.catalog or None)
            yield Name(relation, parts[0].meta["start"], parts[-1].meta["end"] + 1)
