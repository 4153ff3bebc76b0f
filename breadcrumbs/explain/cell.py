"""Names a cell, and finds its row in the stored table."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from breadcrumbs.errors import EngineError, Rebuilt, UsageError
from breadcrumbs.masking import PredicateFailed
from breadcrumbs.rows import Fetcher, Found, Value
from breadcrumbs.sql.sameness import INTEGER
from breadcrumbs.sql.steps import Expr, Field, Filter, Scan, Table, spelling, sql
from breadcrumbs.sql.steps.render import Renderer
from breadcrumbs.sql.steps.tree import Part, joined
from breadcrumbs.sql.text import Column

DIGEST, KEYED_DIGEST = "#", "#keyed"
MOST_HINTS = 4
HINT = re.compile("date|varchar|string|text|boolean|timestamp", re.IGNORECASE)


@dataclass(frozen=True)
class Cell:
    """Names one stored value: a model, a column, and a way to find the row.

    A program that shows tables names a row by its values, never by its place. It selects `row_token_sql` with each row,
    and gives that as `row`. If the table has been rebuilt since its `generation`, `Rebuilt` is raised.
    """

    model: str
    column: str
    where: str | None = None  # a predicate in the warehouse's dialect, for exactly one row
    row: str | None = None  # or a value of `row_token_sql`
    copy: int = 0  # which of the rows with that token
    generation: str | None = None  # that of the table when the cell was chosen
    schema: str | None = None  # of a replay or a close
    as_built: bool = False  # cite what the build read, where later runs have only verified the table
    row_key: str = ""  # the key that `row_token_sql` was given
    known_by: Sequence[str] | None = None  # the columns by which to find the row where its other values have moved


def row_token_sql(columns: Sequence[Column], pii: Collection[str], dialect: str, key: str = "") -> str:
    """Writes an expression that names a row by its values, whatever the rows' order. It shows no personal data.

    Without a secret `key`, a short personal value can be found from the token by trying each.
    """
    named = {column.name: spelling.quote(dialect, column.name) for column in columns}
    hints = [column.name for column in _hints(columns) if column.name.lower() not in pii][:MOST_HINTS]
    members: dict[str, Part] = {name: spelling.spell(dialect, "text", named[name]) for name in hints}
    key = key if pii else ""  # other tokens hold on any machine
    members[KEYED_DIGEST if key else DIGEST] = _digest(dialect, list(named.values()), key)
    token = sql("to_json({})", spelling.struct(dialect, members))
    return Renderer(dialect).text(spelling.spell(dialect, "text", token))


def _hints(columns: Sequence[Column]) -> list[Column]:
    """Picks the columns that the engine can skip rows by, before it hashes any."""
    return [c for c in columns if INTEGER.fullmatch(c.type) or HINT.fullmatch(c.type)]


def _digest(dialect: str, values: Sequence[Part], key: str) -> Expr:
    values = [spelling.text(dialect, key), *values] if key else values
    texts = spelling.spell(dialect, "array", joined(", ", (spelling.spell(dialect, "text", value) for value in values)))
    return sql("md5({})", spelling.spell(dialect, "text", sql("to_json({})", texts)))


def find_row(fetcher: Fetcher, table: Table, cell: Cell) -> tuple[Scan, Found]:
    """Finds the one stored row that a cell names, by its token or by its predicate."""
    hidden = {Field(name): name for name in table.hidden if name != table.capsule}
    scan = Scan(table, {**Scan.of(table).columns, **hidden})
    if cell.row is not None:
        tests = _token_tests(fetcher.dialect, scan, cell.row, cell.row_key)
        found = fetcher.fetch(Filter(scan, tests), scan.fields, limit=cell.copy + 1)
        if not found and cell.known_by is not None and set(cell.known_by) <= json.loads(cell.row).keys():
            same_key = tuple(test for test in tests[:-1] if test.fields[0].name in cell.known_by)
            found = fetcher.fetch(Filter(scan, same_key), scan.fields, limit=2)
            found = found if len(found) == 1 else []
        if not 0 <= cell.copy < len(found):
            raise Rebuilt(f"{table.name} has no such row any more. Choose the cell again.")
        return scan, found[cell.copy]

    relation = fetcher.warehouse.name(table.relation)
    if table.rows:
        relation = f"{table.rows} as {fetcher.warehouse.quote(table.relation.name)}"
    # The line break ends any comment in the predicate. Spark would take `where (paid)` for an alias with its columns.
    matching = f"(select * from {relation} where true and (\n{cell.where or 'true'}\n))"
    probe = f"select * from {matching} as matching limit 0"
    try:
        if not fetcher.warehouse.only_reads(probe):
            raise UsageError('--where takes one predicate, such as "id = 7".')
        found = fetcher.fetch(scan, scan.fields, limit=2, replace_scan=lambda _: matching)
    except EngineError as error:
        try:
            fetcher.warehouse.run(probe)
        except EngineError:  # it fails without reading a row
            raise UsageError(f"--where cannot be run on {table.name}: {str(error).splitlines()[0]}") from None
        raise PredicateFailed(table.name, error) from None
    if len(found) != 1:
        count = fetcher.warehouse.run(f"select count(*) as n from {matching} as matching")[0]["n"] if found else 0
        if found and not cell.where:
            raise UsageError(f'That matches {count:,} rows of {table.name}. Choose one, as with --where "id = 7".')
        none = f"no row of {table.name}. `why-missing` says why"
        problem = f"{count:,} rows of {table.name}. Narrow it to one" if found else none
        raise UsageError(f"--where matches {problem}.")
    return scan, found[0]


def _token_tests(dialect: str, scan: Scan, token: str, key: str) -> tuple[Expr, ...]:
    fields = {f.name: f for f in scan.fields if f.type}
    hints = {column.name: column.type for column in _hints(scan.table.columns)}
    try:
        given = json.loads(token)
    except ValueError:
        given = None
    member = KEYED_DIGEST if isinstance(given, dict) and KEYED_DIGEST in given else DIGEST
    if not (isinstance(given, dict) and member in given and given.keys() <= {member, *hints}):
        raise UsageError(f"That is not a row of {scan.table.name}.")
    digest = spelling.text(dialect, str(given.pop(member)))
    values = {name: Value(None if text is None else str(text), hints[name]) for name, text in given.items()}
    own = _digest(dialect, list(fields.values()), key if member == KEYED_DIGEST else "")
    return (*(value.test(dialect, fields[name]) for name, value in values.items()), sql("{} = {}", own, digest))
