"""Defines `impact`, `replay`, `close` and `compare`, the commands that look back."""

import dataclasses
import datetime as dt
import getpass
from collections.abc import Iterator
from typing import Any

import click

from breadcrumb_assets.cli.answers import signature_lines
from breadcrumb_assets.cli.common import Date, Result, command, pii_option, strict_option, table
from breadcrumb_assets.cli.spreadsheet import csv_option, write_records
from breadcrumbs.audit import close as closes
from breadcrumbs.audit import compare as comparing
from breadcrumbs.audit import impact as impacts
from breadcrumbs.audit import replay as replays
from breadcrumbs.errors import UsageError
from breadcrumbs.evidence.signoff import verify_close
from breadcrumbs.lineage.blast import CAVEAT
from breadcrumbs.lineage.current import current_graph
from breadcrumbs.masking import Mask
from breadcrumbs.project import Project
from breadcrumbs.state.ledger.closes import Close
from breadcrumbs.util import clock


class Instant(click.ParamType):
    """An option that takes a point in time."""

    name = "TIME"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> dt.datetime:
        try:
            return clock.instant(str(value))
        except UsageError as error:
            self.fail(str(error), param, ctx)


known_at_option = click.option(
    "--known-at", type=Instant(), help="Use only what was loaded or captured by then. UTC, unless it has an offset."
)
as_now_option = click.option(
    "--as-now", multiple=True, metavar="NAME", help="Read this source or model as it is now, where it has no past."
)


@command()
@click.argument("tag")
@csv_option("the counts of each model")
def impact(project: Project, tag: str, as_csv: bool) -> Result:
    """Count, for each model, the rows that used a snapshot and those that it changed, and say who consumes them."""
    graph = current_graph(project)
    with project.warehouse(read_only=True) as warehouse:
        found = Mask.of(warehouse, project.manifest).without_names(impacts.impact(project, warehouse, graph, tag))
    counts = ("rows_used", "rows_added", "rows_changed", "rows_removed")
    columns = ("name", "action", *counts, "reason")
    parts = ["An empty count was not taken: the model is a view, is too large to compare, or lacks this snapshot."]
    if others := sorted({other for model in found.models for other in model.together_with}):
        parts.append(f"The changes are shared with what was new in the same run: {', '.join(others)}.")
    if not any(model.action for model in found.models):
        parts.append("No run has used this snapshot: it is held, late, still to come, or not built yet.")
    if not found.complete:
        parts.append("INCOMPLETE: some SQL could not be followed, so more may be listed below than are affected.")
    if as_csv:
        write_records(columns, found.models, parts)
        return Result(None, None)
    listed = table([dataclasses.asdict(model) for model in found.models], columns)
    told = [{"name": one.name, "email": one.email, "as": one.role, "of": one.why} for one in found.consumers]
    return Result(found, "\n\n".join([listed, *parts, f"Tell:\n{table(told)}\n{CAVEAT}"]))


@command()
@click.option("--cut", type=Date(), required=True, help="The reporting date.")
@known_at_option
@as_now_option
@click.option("--schema", required=True, metavar="NAME", help="Where to build. An earlier replay there is replaced.")
@strict_option("it is not exact")
def replay(
    project: Project, cut: dt.date, known_at: dt.datetime | None, as_now: tuple[str, ...], schema: str, strict: bool
) -> Result:
    """Build the models as they stood at a cut, as SCHEMA.<model>. The current tables are not touched."""
    found = replays.replay(project, cut, schema, known_at, as_now=as_now)
    warnings = [f"Not exact: {warning}" for warning in found.warnings]
    parts = [table(found.models, ("name", "row_count")), table([{"snapshot": tag} for tag in found.tags]), *warnings]
    parts.append(f"Built in {found.schema}. Try `breadcrumbs compare {found.schema} current`.")
    return Result(found, "\n\n".join(parts), found.exact or not strict)


@command()
@click.argument("name")
@click.option("--cut", type=Date(), help="Seal today's code on the data of this date. Default: what is reported now.")
@known_at_option
@as_now_option
@click.option("--waive", multiple=True, metavar="TEST", help="Seal it although this dbt test fails.")
@click.option("--restates", metavar="CLOSE", help="The close that this one supersedes. That stays as it is.")
@click.option("--verify", is_flag=True, help="Check that the close NAME is still as it was sealed and signed.")
@click.option("--who", default=getpass.getuser, metavar="NAME", help="Who seals it. Default: your login.")
@click.option("--why", default="", metavar="TEXT", help="For the record.")
@strict_option("a model is not exact. Nothing is then sealed")
@pii_option
def close(project: Project, name: str, verify: bool, strict: bool, show_pii: bool, **order: Any) -> Result:
    """Seal what is reported now, or an earlier cut, in the schema close_<NAME>."""
    if verify:
        _ = project.manifest  # parsed before the warehouse is held
        with project.warehouse(read_only=True) as warehouse:
            found = verify_close(project, warehouse, name)
        chain, faults, gaps, signatures = found.entries, found.faults, found.gaps, found.approval.signatures
        signed = signature_lines(signatures, found.erased_since, approved=found.approved)
        entries = table([vars(entry) for entry in chain], ("event", "cut", "who", "why", "recorded_at", "seal"))
        said = "\n".join(faults) or f"All {len(chain[-1].tables)} tables of {chain[-1].schema} match their seal."
        text = "\n\n".join([entries, said, signed, *gaps, *chain[-1].remarks, *chain[-1].warnings])
        inexact = strict and (gaps or chain[-1].warnings)
        data = {"intact": not faults, "faults": faults, "gaps": gaps, "entries": _shown(project, chain, show_pii)}
        data |= {"signatures": signatures, "approved": found.approved, "erased_since": found.erased_since}
        return Result(data, text, not (faults or inexact))
    sealed = closes.close(project, closes.CloseOrder(name, strict=strict, **order))
    parts = [table(sealed.tables, ("name", "rows")), table([{"snapshot": tag} for tag in sealed.tags])]
    parts += [*sealed.remarks, *sealed.warnings]
    parts += [f"It restates {sealed.restates}. Its evidence shows the differences."] if sealed.restates else []
    [shown] = _shown(project, [sealed], show_pii)
    return Result(shown, "\n\n".join([*parts, f"Sealed in {sealed.schema} by {sealed.who}: {sealed.seal}"]))


def _shown(project: Project, entries: list[Close], show_pii: bool) -> list[Close]:
    with project.warehouse(read_only=True) as warehouse:
        mask = Mask.of(warehouse, project.manifest, is_on=not show_pii)
        return [mask.close(entry, project.manifest.catalog) for entry in entries]


@command()
@click.argument("a")
@click.argument("b")
@pii_option
@csv_option("the verdict on each model")
def compare(project: Project, a: str, b: str, show_pii: bool, as_csv: bool) -> Result:
    """Compare A and B, each a schema, a close, a dbt target, a run id or `current`. Exits 1 unless the rows agree."""
    found = comparing.compare(project, a, b, show_pii=show_pii)
    if as_csv:
        rows = ({**vars(model), "differences": "\n".join(_details(model))} for model in found.models)
        columns = ("name", "verdict", "same_snapshots", "same_steps", "same_rows", "differences")
        write_records(columns, rows, found.warnings)
        return Result(None, None, found.same)
    return Result(found, comparison_text(found), found.same)


def comparison_text(found: comparing.Comparison) -> str:
    rows = [
        {"model": model.name, "verdict": model.verdict, "what differs": list(_details(model))} for model in found.models
    ]
    ending = "The rows are the same." if found.same else "The rows differ, or could not all be compared."
    if left_out := [model.name for model in found.models if model.verdict == "unknown"]:
        ending += f" Not shown to be the same: {', '.join(left_out)}."
    if rounded := [model.name for model in found.models if model.verdict == comparing.LAST_DIGITS]:
        ending += f" The last digits of floating-point numbers are left out of that, in {', '.join(rounded)}."
    return "\n\n".join([f"A is {found.a}, B is {found.b}.\n{table(rows)}", ending, *found.warnings])


def _details(model: comparing.ModelComparison) -> Iterator[str]:
    for what, sides in (("snapshot", model.snapshots), ("step", model.steps), ("column", model.columns)):
        yield from (f"{what} only in {side[-1].upper()}: {item}" for side, items in sides.items() for item in items)
    if rows := model.rows:
        counts = f"{rows.changed:,} changed, {rows.only_in_a:,} only in A, {rows.only_in_b:,} only in B"
        yield f"rows: {'' if rows.counted_all else 'at least '}{counts}"
        yield from ([f"in the columns {', '.join(rows.columns)}"] if rows.columns else [])
        yield from (f"such as {', '.join(f'{name} = {value}' for name, value in key.items())}" for key in rows.keys[:3])
    yield from [model.note] if model.note else []
