"""Defines `impact`, `replay` and `close`, the commands that look back."""

import dataclasses
import datetime as dt
import getpass
from typing import Any

import click

from breadcrumb_assets.cli.answers import signature_lines
from breadcrumb_assets.cli.common import Date, Output, command, pii_option, strict_option, table
from breadcrumb_assets.cli.spreadsheet import csv_option, write_records
from breadcrumbs.errors import UsageError
from breadcrumbs.lineage.blast import CAVEAT
from breadcrumbs.project import Project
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
def impact(project: Project, tag: str, as_csv: bool) -> Output:
    """Count the rows of each model that a delivery or capture changed.

    \f
    `rows_used` are those whose capsule names the tag now. The other counts are of the run that first used it, and are
    shared with the tags that were new in the same run. A count is empty for a view, and for a table too large to
    compare.
    """
    found = project.impact(tag)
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
        return Output(None, None)
    listed = table([dataclasses.asdict(model) for model in found.models], columns)
    told = [{"name": one.name, "email": one.email, "as": one.role, "of": one.why} for one in found.consumers]
    return Output(found, "\n\n".join([listed, *parts, f"Tell:\n{table(told)}\n{CAVEAT}"]))


@command()
@click.option("--cut", type=Date(), required=True, help="The reporting date.")
@known_at_option
@as_now_option
@click.option("--schema", required=True, metavar="NAME", help="Where to build. An earlier replay there is replaced.")
@strict_option("it is not exact")
def replay(
    project: Project, cut: dt.date, known_at: dt.datetime | None, as_now: tuple[str, ...], schema: str, strict: bool
) -> Output:
    """Build the models as they stood at an earlier date, in a schema of their own.

    \f
    Later data is never shown under an earlier date. The cut stands for the end of its day in UTC, or for `--known-at`
    if that is earlier. What has no past refuses the command, unless `--as-now` names it.

    | It | Enters |
    |---|---|
    | A source with a contract, or with SCD2 columns | At the cut |
    | A tracked source | As the target's last run by then captured it |
    | An untracked Delta table | At the version of that moment, while that can be read |
    | Any other source | As it is, if a run saw the same fingerprint by then. A declared one is no proof |
    | A dbt snapshot or an incremental model | As it stood after the build that read those same inputs |
    | An incremental model with no such state | Built like a table, if it equals its own full refresh today |

    A replay uses today's code and seeds, and runs no tests, `on-run-start` or `on-run-end`. A hook's statement that
    would change anything but its model's table is left out. It is not `exact` where:

    - a model's code is not shown to be that of the last build by then. `edited` lists those;
    - something was read `--as-now`;
    - a model is volatile, or its source was written to during its build;
    - a model compiles differently in the replay's schema;
    - `on-run-start` sets or defines something.
    """
    found = project.replay(cut=cut, schema=schema, known_at=known_at, as_now=as_now)
    warnings = [f"Not exact: {warning}" for warning in found.warnings]
    parts = [table(found.models, ("name", "row_count")), table([{"snapshot": tag} for tag in found.tags]), *warnings]
    parts.append(f"Built in {found.schema}. Try `breadcrumbs compare {found.schema} current`.")
    return Output(found, "\n\n".join(parts), found.exact or not strict)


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
def close(project: Project, name: str, verify: bool, strict: bool, show_pii: bool, **order: Any) -> Output:
    """Seal what is reported now, or an earlier date.

    Without --cut it brings the project up to date, and copies the models as they stand to the schema close_<NAME>. With
    --cut it seals a replay. A failing dbt test refuses it.

    \f
    Views are stored as tables, and an incremental model as it stood, with its drift. The entry in `ledger.closes` has
    the tags, the SQL, the variables, a checksum of each table, the tests' verdicts, waivers and who sealed it. A waived
    test holds back none of the current models either. The seal is a SHA-256 of that entry and the seal before it.
    Anyone can compute it, so only a signature shows who stands behind a close.

    It is refused while, for a date up to the cut, a file waits to be loaded, a delivery is held, the newest whole file
    or any file of changes was refused, or a dataset lacks the delivery that its contract's `expected` asks for.

    A close can be restated once. The evidence of the new one shows how each reported table differs: counts, totals, the
    SQL, and the cells of the first 100 rows that differ. The first 20 cells are explained, each with up to 50 causes.

    A close of format 1 sealed no column types, and its checksums take an infinite `timestamptz` for NULL.
    """
    if verify:
        found = project.close(name, verify=True, show_pii=show_pii)
        last, signed = found.entries[-1], signature_lines(found.signatures, found.erased_since, approved=found.approved)
        entries = table([vars(one) for one in found.entries], ("event", "cut", "who", "why", "recorded_at", "seal"))
        said = "\n".join(found.faults) or f"All {len(last.tables)} tables of {last.schema} match their seal."
        text = "\n\n".join([entries, said, signed, *found.gaps, *last.remarks, *last.warnings])
        return Output(found, text, found.intact and not (strict and (found.gaps or last.warnings)))
    sealed = project.close(name, strict=strict, show_pii=show_pii, **order)
    parts = [table(sealed.tables, ("name", "rows")), table([{"snapshot": tag} for tag in sealed.tags])]
    parts += [*sealed.remarks, *sealed.warnings]
    parts += [f"It restates {sealed.restates}. Its evidence shows the differences."] if sealed.restates else []
    return Output(sealed, "\n\n".join([*parts, f"Sealed in {sealed.schema} by {sealed.who}: {sealed.seal}"]))
