"""`explain`: one cell, down to source cells."""

from collections.abc import Iterator, Mapping
from typing import Any

import click

from breadcrumb_assets.cli.answers import counted, gap_lines, is_ok, page_options, printable, short_key
from breadcrumb_assets.cli.common import Output, command, pii_option, table
from breadcrumb_assets.cli.spreadsheet import csv_option, for_csv, write_records
from breadcrumbs.api.answers import Explained
from breadcrumbs.project import Project
from breadcrumbs.rows import CELL_COLUMNS
from breadcrumbs.util.results import Page

Json = Mapping[str, Any]


@command()
@click.argument("model")
@click.argument("column")
@click.option("--where", metavar="PRED", help="A predicate that matches one row. Not needed if there is only one.")
@click.option("--schema", metavar="S", help="Explain a replay or a close, with the SQL that built it.")
@page_options("Source cells", 5)
@click.option("--budget", type=click.IntRange(min=0), default=40, show_default=True, help="Queries for the graph.")
@pii_option
@click.option("--strict", is_flag=True, help="Exit 1 unless the answer is complete.")
@csv_option("the source cells and counted rows")
def explain(project: Project, *, strict: bool, as_csv: bool, **asked: Any) -> Output:
    """Show how one cell was calculated, down to its source cells.

    \f
    Source cells are those whose values made the result, each once. Columns that only chose the row are context: the
    lines that start with `·`. A cell's `snapshot`, `file` and `line` are those of the delivery that brought that row,
    and `in_force` is the tag that the build read. A source without a contract has no file or line, and with no key its
    `key` is the whole row. A seed has lines while its file is the one that was loaded.

    | Step | Inputs |
    |---|---|
    | `case`, `if`, `coalesce` | The conditions that were tried, and the branch that was taken |
    | `sum`, `avg`, `count(x)` and the like | The group's rows that pass `filter (where)` and are not NULL |
    | `count(*)`, `exists` | Rows, not cells: they are in `source_rows` |
    | `min`, `max`, `arg_max`, ordered `first` | The rows that tie for it, with the rest as context |
    | Group key, `distinct`, `union`, rollup, pivot | Every row of the group, subtotal or heading |
    | `union all` | The row's own branch |
    | `intersect`, `except` | The equal rows of both sides; the right of `except` as context |
    | Window aggregate, `rank`, `lag` | Its frame; the partition's ordering cells; the cell that was taken |
    | Subquery, outer join | The rows that satisfied it, if any |

    Each value is computed again, in dbt's time zone, and held against the stored one. These are gaps:

    - A volatile function, opaque SQL or Python; Jinja or hooks that read other tables.
    - An order that leaves rows tied, under a limit, `distinct on`, `row_number`, `lag` or a `rows` frame; `any_value`.
    - A stale or failed model. Its value, SQL and run are shown without lineage.
    - A table behind the cell that no longer holds what was built.

    The first explanation after a build checks each table behind the cell, which costs about one run of its query. A
    model is held against its SQL, a seed against its file, and a close against its checksum. Later ones only hash the
    rows. An edit goes unseen in a column that comes out otherwise each time, such as `now()`, and in a seed's column
    that only dbt can parse. An edit to history shows only through a stored model made from it.

    A row of an incremental model or a dbt snapshot is explained by the run that wrote it, on that run's inputs. It has
    a gap if those can no longer be had, as after an erasure or a change to a seed or an untracked source; if the value
    came from the model's own table, or from dbt's materialization, as `dbt_valid_from` does; if a merge may have kept
    an earlier value; or if that run's SQL does not give the row. A watermark is followed where the rows of that time
    are still stored, or where it keeps or drops whole groups.
    """
    with for_csv(project, as_csv) as held:
        found = held.explain(**asked)
        if as_csv:
            cells = (cell for page in (found.source_cells, found.source_rows) for cell in page.source(0, None))
            write_records(CELL_COLUMNS, cells, gap_lines(found.gaps))
    text = None if as_csv else "\n".join(_lines(found))
    return Output(found, text, is_ok(found.gaps, stale=bool(found.build["stale"]), strict=strict))


def _lines(found: Explained) -> Iterator[str]:
    build, graph = found.build, found.graph
    yield f"{found.model}.{found.column} = {printable(_value(found.value))}    (run {build['run_id']})"
    yield from gap_lines(found.gaps)
    if build["stale"]:
        yield f"\nRun `breadcrumbs run` to explain it. It was built by:\n{(build['sql'] or '').strip()}"
        return
    yield ""
    nodes = {node["id"]: node for node in graph["nodes"]}
    yield from map(printable, _tree(nodes, graph["edges"], graph["root"], set()))
    if found.source_cells.count or not found.source_rows.count:
        yield from _listing(found.source_cells, "source cell", found.complete)
    if found.source_rows.count:
        yield from _listing(found.source_rows, "counted source row", found.complete)


def _tree(
    nodes: Mapping[str, Json], edges: list[Json], node_id: str, seen: set[object], lead: str = ""
) -> Iterator[str]:
    node = nodes[node_id]
    repeated = node_id in seen and node["inputs"]
    seen.add(node_id)
    yield lead + _headline(node) + (" (as above)" if repeated else "" if node["expanded"] else " ... (raise --budget)")
    if repeated:
        return
    below = [edge for edge in edges if edge["to"] == node_id]
    bar = "│  " if below else "   "
    for context in node["context"]:
        # The rows of a page all went through the same steps, which are told once.
        step = (context["model"], context["step"], context["expression"])
        if step not in seen:
            values = ", ".join(f"{name} = {_value(value)}" for name, value in context["values"].items())
            yield f"{bar}· {context['step']} {context['expression']}".rstrip() + (f"  [{values}]" if values else "")
        seen.update([step] if context["expression"] else ())
    if node["inputs"] and node["inputs"]["shown"] < node["inputs"]["count"]:
        yield f"{bar}{node['inputs']['label']}:"
    for edge in below:
        first, rest = ("└─ ", "   ") if edge is below[-1] else ("├─ ", "│  ")
        lines = _tree(nodes, edges, edge["from"], seen, "(context) " if edge["role"] == "context" else "")
        yield from ((rest if place else first) + line for place, line in enumerate(lines))


def _headline(node: Json) -> str:
    if source := node["source"]:
        key = short_key(source["key"])
        what = f".{source['column']} = {_value(source['value'])}" if source["column"] else " row"
        return f"{source['dataset']}{what}  ({key})"
    if node["kind"] == "no_match":
        return f"{node['label']}: no row matched"
    if node["kind"] == "row":
        return f"a row of {node['model']}"
    name = node["label"] if node["expression"] in (None, node["label"]) else f"{node['label']} = {node['expression']}"
    result = f":  {node['equation']}" if node["equation"] else f" = {_value(node['value'])}"
    return f"{name}{result}  [{node['model']}]" + (f"  INCOMPLETE: {node['gap']}" if node["gap"] else "")


def _listing(cells: Page[Any], noun: str, complete: bool) -> Iterator[str]:
    count, page = cells.count or 0, cells.page
    heading = f"\n{counted(count, noun)}{'' if complete else ' found, which may not be all'}"
    if len(page) < count:
        last = cells.offset + len(page)
        heading += f"; {cells.offset + 1:,} to {last:,} shown" if page else "; none at this offset"
        heading += f" (--offset {last} for more)" if page and last < count else ""
    yield heading
    if page:
        yield table([cell | {"key": short_key(cell["key"])} for cell in page], CELL_COLUMNS)


def _value(value: object) -> str:
    return "null" if value is None else str(value)
