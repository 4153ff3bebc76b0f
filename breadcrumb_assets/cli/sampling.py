"""Defines `sample`, which draws rows of a close or of a zip of evidence."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import click

from breadcrumb_assets.cli.answers import answer_options, counted, gap_lines, is_ok, shown
from breadcrumb_assets.cli.common import Result, command, initialised_project, table
from breadcrumb_assets.cli.spreadsheet import csv_option, write_csv
from breadcrumbs import explain
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.evidence.verify import open_evidence
from breadcrumbs.project import Project
from breadcrumbs.questions.sample import SOURCE_COLUMNS, Sample
from breadcrumbs.questions.sides import Side, schema_side


@command(lambda directory, target: partial(initialised_project, directory, target))
@click.argument("model")
@click.option("--schema", required=True, metavar="CLOSE", help="A close, a replay's schema, or an evidence FILE.zip.")
@click.option("--size", type=int, required=True, metavar="N", help="How many rows to draw.")
@click.option("--seed", type=int, required=True, metavar="K", help="The same seed draws the same rows.")
@click.option("--weight", metavar="COLUMN", help="Draw in proportion to this amount, whatever its sign.")
@click.option("--where", metavar="PRED", help="Draw only from the rows that match.")
@click.option(
    "--limit", type=click.IntRange(min=1), default=100, show_default=True, help="Source rows to list for each."
)
@answer_options
@csv_option("each row with all its source rows")
def sample(
    opener: partial[Project],
    model: str,
    schema: str,
    *,
    limit: int,
    show_pii: bool,
    strict: bool,
    as_csv: bool,
    **draw: Any,
) -> Result:
    """Draw rows for an auditor, each with the source rows, files and lines that it rests on."""
    with _side(opener, schema, show_pii=show_pii) as side:
        drawn = Sample(side, model, **draw)
        if as_csv:
            names = [
                "draw",
                *(column.name for column in drawn.record.columns),
                *(f"source_{n}" for n in SOURCE_COLUMNS),
            ]
            write_csv(names, _records(drawn), _notes(drawn))
            return Result(None, None, is_ok(drawn.gaps, stale=False, strict=strict))
        rows = list(drawn.rows(limit))
    parts = ["\n".join(_notes(drawn))]
    for number, one in enumerate(rows, 1):
        more = f"\n{len(one.sources):,} of {one.source_count:,} shown. Use --limit, or --csv for all."
        sources = table([source | {"key": shown(source["key"])} for source in one.sources])
        parts.append(f"{number}. {shown(one.row)}\n{sources}{more * (len(one.sources) < one.source_count)}")
    data = {"population": drawn.population, "rows": rows, "complete": not drawn.gaps, "gaps": drawn.gaps}
    return Result(data, "\n\n".join(parts), is_ok(drawn.gaps, stale=False, strict=strict))


@contextmanager
def _side(opener: partial[Project], schema: str, *, show_pii: bool) -> Iterator[Side]:
    if not schema.lower().endswith(".zip"):
        with explain.asking(opener(), mask_pii=not show_pii) as workspace:
            yield schema_side(workspace, schema)
        return
    if not Path(schema).is_file():
        raise UsageError(f"There is no file {schema}.")
    with open_evidence(Path(schema)) as opened:
        contents = opened.require_intact()
        if opened.unpacked is None:
            raise BreadcrumbsError(f"{schema} holds no rows. Ask for the evidence with its data.")
        with opened.unpacked.workspace(mask_pii=not show_pii) as workspace, workspace.mask.errors():
            yield schema_side(workspace, contents.close.schema)


def _records(drawn: Sample) -> Iterator[list[object]]:
    for number, one in enumerate(drawn.rows(None), 1):
        for source in one.sources or [dict.fromkeys(SOURCE_COLUMNS)]:
            yield [number, *one.row.values(), *source.values()]


def _notes(drawn: Sample) -> Iterator[str]:
    """Yields the population, and then the gaps as they stand when it gets to them."""
    population = drawn.population
    totals = f", with the totals {shown(population.totals)}" if population.totals else ""
    yield f"The population is {counted(population.count, 'row')} of {drawn.record.name}{totals}."
    if population.weightless:
        yield f"{population.weightless:,} of them have no weight, and cannot be drawn."
    yield from gap_lines(drawn.gaps)
