"""Defines `drift`, the command that compares incremental models with their full refresh."""

import click

from breadcrumb_assets.cli.common import Output, command, pii_option, table
from breadcrumbs.audit.drift import Drift
from breadcrumbs.project import Project


@command()
@click.argument("model", required=False)
@click.option("--repair", is_flag=True, help="Replace the rows of MODEL that differ, and build what reads them.")
@click.option("--limit", type=click.IntRange(0, 100_000), default=20, help="Rows to show of each model.")
@pii_option
def drift(project: Project, model: str | None, repair: bool, limit: int, show_pii: bool) -> Output:
    """Compare incremental models with their own full refresh.

    An incremental model misses what its filter does not let through: a late row, a delete, a corrected rate. This shows
    those rows without touching the model, and exits 1 if there are any.

    \f
    `--repair` records what it replaced in `ledger.builds`. It removes rows that the source no longer has, so give dbt's
    `full_refresh: false` to a model that keeps them on purpose. Such a model does not drift. Nor is it drift where only
    the last digits of a floating-point sum differ, or a column that a merge is told to leave alone, or one made only
    from the clock, chance or the run's id.

    Each build is checked too: whole up to 100,000 rows in the model and its inputs, and past that on the keys that
    changed. `status` then lists a model as `drifted`, which only `drift` clears for a large one, or as `unchecked`: the
    change could not be narrowed to keys, or the model is Python, has a hook that writes, or is a microbatch that joins
    or aggregates.
    """
    report = project.drift(model, repair=repair, limit=limit, show_pii=show_pii)
    if not (found := report.models):
        said = f"{model} has `full_refresh: false`, so it keeps history on purpose." if model else "No model can drift."
        return Output(report, said)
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
    parts += [f"Error: {error}" for error in report.errors]
    is_sound = all(one.same or one.repaired for one in found)
    return Output(report, "\n\n".join(parts), is_sound and not report.errors)


def _verdict(one: Drift) -> str:
    return "repaired" if one.repaired else "unknown" if one.same is None else "same" if one.same else "drifted"
