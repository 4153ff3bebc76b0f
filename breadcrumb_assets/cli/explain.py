"""`explain`: one cell, down to source cells."""

from collections.abc import Iterator, Mapping
from typing import Any

import click

from breadcrumb_assets.cli.answers import counted, gap_lines, is_ok, page_options, printable
from breadcrumb_assets.cli.common import Result, command, pii_option, table
from breadcrumb_assets.cli.spreadsheet import csv_option, write_records
from breadcrumbs.explain import Cell, asking
from breadcrumbs.explain.explain_cell import explain_cell
from breadcrumbs.project import Project
from breadcrumbs.rows import CELL_COLUMNS, Gap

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
def explain(
    project: Project,
    model: str,
    column: str,
    *,
    where: str | None,
    schema: str | None,
    offset: int,
    limit: int,
    budget: int,
    show_pii: bool,
    strict: bool,
    as_csv: bool,
) -> Result:
    """Show how one cell was calculated, and the source cells that made it."""
    cell = Cell(model, column, where, schema=schema)
    with asking(project, mask_pii=not show_pii) as workspace, explain_cell(workspace, cell) as explanation:
        answer = explanation.answer(budget, offset, limit)
        gaps = [Gap(**gap) for gap in answer["gaps"]]
        if as_csv:
            write_records(CELL_COLUMNS, explanation.all_cells(), gap_lines(gaps))
    text = None if as_csv else "\n".join(_lines(answer, gaps))
    return Result(answer, text, is_ok(gaps, stale=bool(answer["build"]["stale"]), strict=strict))


def _lines(answer: Json, gaps: list[Gap]) -> Iterator[str]:
    build, graph = answer["build"], answer["graph"]
    yield f"{answer['model']}.{answer['column']} = {printable(_value(answer['value']))}    (run {build['run_id']})"
    yield from gap_lines(gaps)
    if build["stale"]:
        yield f"\nRun `breadcrumbs run` to explain it. It was built by:\n{(build['sql'] or '').strip()}"
        return
    yield ""
    nodes = {node["id"]: node for node in graph["nodes"]}
    yield from map(printable, _tree(nodes, graph["edges"], graph["root"], set()))
    for name, noun in (("source_cells", "source cell"), ("source_rows", "counted source row")):
        if answer[name]["count"] or (name == "source_cells" and not answer["source_rows"]["count"]):
            yield from _listing(answer[name], noun, answer["complete"])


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
        key = ", ".join(f"{name} = {_value(value)}" for name, value in source["key"].items())
        what = f".{source['column']} = {_value(source['value'])}" if source["column"] else " row"
        return f"{source['dataset']}{what}  ({key})"
    if node["kind"] == "no_match":
        return f"{node['label']}: no row matched"
    if node["kind"] == "row":
        return f"a row of {node['model']}"
    name = node["label"] if node["expression"] in (None, node["label"]) else f"{node['label']} = {node['expression']}"
    result = f":  {node['equation']}" if node["equation"] else f" = {_value(node['value'])}"
    return f"{name}{result}  [{node['model']}]" + (f"  INCOMPLETE: {node['gap']}" if node["gap"] else "")


def _listing(cells: Json, noun: str, complete: bool) -> Iterator[str]:
    count, page = cells["count"], cells["page"]
    heading = f"\n{counted(count, noun)}{'' if complete else ' found, which may not be all'}"
    if len(page) < count:
        last = cells["offset"] + len(page)
        heading += f"; {cells['offset'] + 1:,} to {last:,} shown" if page else "; none at this offset"
        heading += f" (--offset {last} for more)" if page and last < count else ""
    yield heading
    if page:
        yield table(page, ("dataset", "key", "column", "value", "snapshot", "file", "line"))


def _value(value: object) -> str:
    return "null" if value is None else str(value)
