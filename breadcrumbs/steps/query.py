"""Parses a model's SQL into its steps, or says why it cannot be followed."""

import logging
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from breadcrumbs.sqltext import Relation
from breadcrumbs.steps.render import to_sql
from breadcrumbs.steps.scan import Scan, Table
from breadcrumbs.steps.step import Output
from breadcrumbs.steps.walk import walk

if TYPE_CHECKING:
    from breadcrumbs.steps.binding.verbatim import Source

log = logging.getLogger(__name__)

Tables = Callable[[Relation], Table | None]
Ask = Callable[[str], Sequence[str | None]]
RECURSION_LIMIT = 6000  # a chain of CTEs is followed by recursion, a dozen frames for each


@dataclass(frozen=True)
class Mention:
    """Where the SQL names a table."""

    table: Table
    start: int
    end: int
    aliased: bool
    version: str = ""  # the text after its name that chooses an earlier version; `end` is after it


@dataclass(frozen=True, eq=False)
class Query:
    sql: str  # without a closing semicolon
    dialect: str
    output: Output | None  # None when opaque
    opaque: str | None  # why the SQL cannot be followed
    inputs: tuple[Table, ...]  # when opaque, those that it could be seen to name
    volatile: bool  # the same inputs may give other rows or columns, or it calls a function that is not known
    mentions: tuple[Mention, ...] = ()
    outside: str | None = None  # the first thing that it reads which is not a known table; only when opaque
    must_render: bool = False  # narrowing its tables is not enough, as when it names a hidden column
    plain: str | None = None  # the SQL without hidden columns, where it is opaque and all its names were resolved
    named_after_pii: bool = False  # a pivot made columns of personal values

    @property
    def columns(self) -> tuple[str, ...]:
        """The output's names, without an input's capsule that is only passed on. Empty when opaque."""
        return self.output.names if self.output else ()

    @property
    def earlier_inputs(self) -> tuple[Table, ...]:
        """The inputs that it reads only at an earlier version."""
        return tuple(
            table
            for table in self.inputs
            if self.opaque and all(mention.version for mention in self.mentions if mention.table == table)
        )


def parse(sql: str, dialect: str, tables: Tables, ask: Ask | None = None, private: Sequence[int] = ()) -> Query:
    """Returns the query's steps, and never raises.

    `ask` runs a query and gives its one column: a pivot with no `in` list is opaque without it.
    A literal at one of the offsets in `private` is labelled `?`.
    """
    from sqlglot.errors import ParseError, TokenError

    from breadcrumbs.steps.binding.context import Opaque, RowidRead
    from breadcrumbs.steps.binding.functions import calls_unknown, is_volatile
    from breadcrumbs.steps.binding.mentions import find_mentions, reads_rowid
    from breadcrumbs.steps.binding.statement import bind_statement
    from breadcrumbs.steps.binding.verbatim import Source
    from breadcrumbs.steps.binding.versions import may_name_version

    sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))
    try:
        source = Source(sql, dialect, private)
    except (TokenError, ValueError):
        return Query(
            sql, dialect, None, "SQL that could not be read", (), volatile=True, outside="SQL that could not be read"
        )
    plain, by_place = None, False
    try:
        named = find_mentions(source, tables)[0] if may_name_version(source.sql, dialect) else ()
        if earlier := next((mention.table for mention in named if mention.version), None):
            raise Opaque(f"an earlier version of {earlier.name}, whose snapshots are not known")
        output, context = bind_statement(source, tables, ask)
        inputs = {step.table.name: step.table for step in walk(output.step) if isinstance(step, Scan)}
    except RowidRead as error:
        reason, plain, by_place = str(error), _with_rowid(source, tables, ask), True
    except Opaque as error:
        reason = str(error)
    except ParseError as error:
        line = error.errors[0].get("line") if error.errors else None
        reason = "SQL that could not be parsed" + (f", at line {line}" if line else "")
    except Exception as error:  # a fault of ours must not stop a build, and must not pass for the user's
        log.debug("Could not follow a query.", exc_info=True)
        reason = f"a fault in breadcrumbs ({type(error).__name__})"
    else:
        volatile = context.volatile or is_volatile(source)
        mentions = tuple(dict.fromkeys(context.mentions))
        return Query(
            source.sql,
            dialect,
            output,
            None,
            tuple(inputs.values()),
            volatile,
            mentions,
            None,
            context.must_render,
            named_after_pii=context.named_after_pii,
        )
    mentions, outside = find_mentions(source, tables)
    inputs = {mention.table.name: mention.table for mention in mentions}
    return Query(
        source.sql,
        dialect,
        None,
        reason,
        tuple(inputs.values()),
        by_place or is_volatile(source) or calls_unknown(source) or reads_rowid(source, inputs.values()),
        mentions,
        outside,
        plain=plain,
    )


def _with_rowid(source: "Source", tables: Tables, ask: Ask | None) -> str | None:
    """Writes the query so that system columns are read from the stored tables, and are no part of `*` or a join."""
    from breadcrumbs.steps.binding.context import Opaque
    from breadcrumbs.steps.binding.statement import bind_statement

    try:
        return to_sql(bind_statement(source, tables, ask, offers_rowid=True)[0], source.dialect)
    except Opaque:
        return None
