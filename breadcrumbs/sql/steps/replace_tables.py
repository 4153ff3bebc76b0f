"""Rewrites the tables that a statement names: to where they are kept, and to the columns that users should see."""

from collections.abc import Callable, Iterator, Sequence

from breadcrumbs.sql.steps.edits import Edit, edited
from breadcrumbs.sql.steps.spelling import quote, relation_name
from breadcrumbs.sql.steps.statements import Statement, read_statements
from breadcrumbs.sql.text import Relation

Locate = Callable[[Relation], Relation | None]  # None where it stays as it is
Visible = Callable[[Relation, Statement], Sequence[str] | None]  # None where no column is hidden

NOTHING = "select 1 where false"


def replace_tables(
    sql: str,
    dialect: str,
    locate: Locate,
    visible: Visible = lambda relation, statement: None,
    keep: Callable[[Statement], bool | None] = lambda statement: True,
    locate_target: Locate = lambda relation: None,
) -> str:
    """Returns the text with its tables replaced, and with the statements that `keep` refuses left out.

    >>> replace_tables("select * from a.t", "duckdb", lambda table: Relation("b", "u"), lambda *_: ["id"])
    'select * from (select "id" from "b"."u") as "t"'
    """
    edits: list[Edit] = []
    for statement in read_statements(sql, dialect):
        edits += (
            _edits(statement, dialect, locate, locate_target, visible)
            if keep(statement)
            else [(statement.start, statement.end, NOTHING)]
        )
    return edited(sql, edits)


def _edits(
    statement: Statement, dialect: str, locate: Locate, locate_target: Locate, visible: Visible
) -> Iterator[Edit]:
    renamed = set()
    for name in (*statement.reads, *statement.targets):
        is_target = name in statement.targets
        moved = (locate_target if is_target else locate)(name.relation)
        wants_columns = statement.by_position and not name.aliased if is_target else name.replaceable
        columns = visible(moved or name.relation, statement) if wants_columns else None
        if not (moved or columns):
            continue
        text = relation_name(dialect, moved or name.relation)
        listed = ", ".join(quote(dialect, column) for column in columns or ())
        if columns:
            text = f"{text} ({listed})" if is_target else f"(select {listed} from {text})"
        if not name.aliased:
            renamed.add(name.relation.name.lower())
            text += f" as {quote(dialect, name.relation.name)}" if name.replaceable and not is_target else ""
        yield name.start, name.end, text
    for name in statement.qualifiers:
        if name.relation.name.lower() in renamed:
            yield name.start, name.end, quote(dialect, name.relation.name)
