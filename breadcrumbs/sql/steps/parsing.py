"""Parses a model's SQL into its steps, or says why it cannot be followed."""

import logging
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from breadcrumbs.sql.steps.query import Ask, Query, Tables
from breadcrumbs.sql.steps.render import to_sql
from breadcrumbs.sql.steps.walk import scans
from breadcrumbs.util.secrets import variables_in

if TYPE_CHECKING:
    from breadcrumbs.sql.steps.binding.verbatim import StatementText

log = logging.getLogger(__name__)

UNREAD = "SQL that could not be read"
RECURSION_LIMIT = 6000  # a chain of CTEs is followed by recursion, a dozen frames for each


def parse(sql: str, dialect: str, tables: Tables, ask: Ask | None = None, private: Sequence[int] = ()) -> Query:
    """Returns the query's steps, and never raises.

    `ask` runs a query and gives its one column: a pivot with no `in` list is opaque without it.
    A literal at one of the offsets in `private` is labelled `?`.
    """
    from sqlglot.errors import ParseError, TokenError

    from breadcrumbs.sql.steps.binding.context import Opaque, RowidRead
    from breadcrumbs.sql.steps.binding.functions import calls_unknown, is_volatile
    from breadcrumbs.sql.steps.binding.mentions import find_mentions, reads_rowid
    from breadcrumbs.sql.steps.binding.statement import bind_statement
    from breadcrumbs.sql.steps.binding.verbatim import StatementText
    from breadcrumbs.sql.steps.binding.versions import may_name_version

    sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))
    if lacking := variables_in(sql):
        reason = f"a value of the environment variable {lacking[0]}, which is not set as it was"
        return Query(sql, dialect, None, reason, (), volatile=False)
    try:
        source = StatementText(sql, dialect, private)
    except TokenError:
        return Query(sql, dialect, None, UNREAD, (), volatile=True, outside=UNREAD)
    plain, by_place = None, False
    try:
        named = find_mentions(source, tables)[0] if may_name_version(source.sql, dialect) else ()
        if earlier := next((mention.table for mention in named if mention.version), None):
            raise Opaque(f"an earlier version of {earlier.name}, whose snapshots are not known")
        output, context = bind_statement(source, tables, ask)
        inputs = {scan.table.name: scan.table for scan in scans(output.step)}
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
        query = Query(source.sql, dialect, output, None, tuple(inputs.values()), volatile, mentions, private=private)
        return replace(query, must_render=context.must_render, named_after_pii=context.named_after_pii)
    mentions, outside = find_mentions(source, tables)
    inputs = {mention.table.name: mention.table for mention in mentions}
    volatile = by_place or is_volatile(source) or calls_unknown(source) or reads_rowid(source, inputs.values())
    return Query(source.sql, dialect, None, reason, tuple(inputs.values()), volatile, mentions, outside, plain=plain)


def _with_rowid(source: "StatementText", tables: Tables, ask: Ask | None) -> str | None:
    """Writes the query so that system columns are read from the stored tables, and are no part of `*` or a join."""
    from breadcrumbs.sql.steps.binding.context import Opaque
    from breadcrumbs.sql.steps.binding.statement import bind_statement

    try:
        return to_sql(bind_statement(source, tables, ask, offers_rowid=True)[0], source.dialect)
    except Opaque:
        return None
