"""Defines `drift`, the command that compares incremental models with their full refresh."""

import click

from breadcrumb_assets.cli.common import Result, command, pii_option, table
from breadcrumb_assets.erasing import finish_erasures
from breadcrumbs.audit.drift import Drift, drifting, find_drift
from breadcrumbs.audit.drift import repair as repair_drift
from breadcrumbs.errors import UsageError
from breadcrumbs.project import Project


@command()
@click.argument("model", required=False)
@click.option("--repair", is_flag=True, help="Replace the rows of MODEL that differ, and build what reads them.")
@click.option("--limit", type=click.IntRange(0, 100_000), default=20, help="Rows to show of each model.")
@pii_option
def drift(project: Project, model: str | None, repair: bool, limit: int, show_pii: bool) -> Result:
    """Compare incremental models with their own full refresh, without touching them. Exits 1 on a difference."""
    if repair and model is None:
        raise UsageError("Name the model to repair: `breadcrumbs drift MODEL --repair`.")
    nodes, error = drifting(project.manifest, model), None
    if not nodes:
        said = f"{model} has `full_refresh: false`, so it keeps history on purpose." if model else "No model can drift."
        return Result({"models": []}, said)
    if repair:
        finish_erasures(project)
        one, error = repair_drift(project, nodes[0], shown=limit, show_pii=show_pii)
        found = [one]
    else:
        found = find_drift(project, nodes, shown=limit, show_pii=show_pii)
    rows = [{**vars(one), "verdict": _verdict(one)} for one in found]
    parts = [table(rows, ("name", "verdict", "added", "changed", "removed", "columns", "note"))]
    for one in found:
        if one.rows:
            shown = [{"only in the": row["in"], "(times)": row["times"], **row["row"]} for row in one.rows]
            parts.append(f"{one.name}, up to {limit:,} rows:\n{table(shown)}")
        if one.ignored:
            parts.append(
                f"Not compared in {one.name}, as a full refresh rightly gives others: {', '.join(one.ignored)}."
            )
        if one.rows and not (one.repaired or one.note):
            parts.append(f"To replace just those rows: `breadcrumbs drift {one.name} --repair`.")
    parts += [f"Error: {error}"] if error else []
    is_sound = all(one.same or one.repaired for one in found)
    return Result({"models": found, "errors": [error] if error else []}, "\n\n".join(parts), is_sound and not error)


def _verdict(one: Drift) -> str:
    return "repaired" if one.repaired else "unknown" if one.same is None else "same" if one.same else "drifted"
