"""Defines `sample`, which draws rows of a close or of a zip of evidence."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import click

from breadcrumb_assets.cli.answers import answer_options, counted, gap_lines, is_ok, short_key, shown
from breadcrumb_assets.cli.common import Output, command, initialised_project, table
from breadcrumb_assets.cli.spreadsheet import csv_option, write_csv
from breadcrumbs.api import sampling
from breadcrumbs.api.answers import Sampled
from breadcrumbs.project import Project
from breadcrumbs.questions.sample import SOURCE_COLUMNS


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
    opener: partial[Project], model: str, schema: str, *, show_pii: bool, strict: bool, as_csv: bool, **draw: Any
) -> Output:
    """Draw rows for an auditor, each with its source rows.

    \f
    It draws up to 1,000 rows, without replacement. The same seed gives the same rows on any engine, and a larger size
    adds to them. A row with no weight is never drawn, and is counted in `weightless`. Equal rows each list the sources
    of all.

    From a zip, `--where` is DuckDB's SQL, a seed's rows have no line, and a translated model that divides decimals has
    a gap.
    """
    draw |= {"limit": None} if as_csv else {}
    if schema.lower().endswith(".zip"):  # which needs no project
        with sampling.side_in_evidence(schema, show_pii=show_pii) as side:
            found = sampling.sample(side, model, **draw)
    else:
        found = opener().sample(model, schema=schema, show_pii=show_pii, **draw)
    ok = is_ok(found.gaps, stale=False, strict=strict)
    if as_csv:
        write_csv(["draw", *found.columns, *(f"source_{n}" for n in SOURCE_COLUMNS)], _records(found), _notes(found))
        return Output(None, None, ok)
    parts = ["\n".join(_notes(found))]
    for number, one in enumerate(found.rows, 1):
        more = f"\n{len(one.sources):,} of {one.source_count:,} shown. Use --limit, or --csv for all."
        sources = table([source | {"key": short_key(source["key"])} for source in one.sources])
        parts.append(f"{number}. {shown(one.row)}\n{sources}{more * (len(one.sources) < one.source_count)}")
    return Output(found, "\n\n".join(parts), ok)


def _records(found: Sampled) -> Iterator[list[object]]:
    for number, one in enumerate(found.rows, 1):
        for source in one.sources or [dict.fromkeys(SOURCE_COLUMNS)]:
            yield [number, *one.row.values(), *source.values()]


def _notes(found: Sampled) -> Iterator[str]:
    population = found.population
    totals = f", with the totals {shown(population.totals)}" if population.totals else ""
    yield f"The population is {counted(population.count, 'row')} of {found.model}{totals}."
    if population.weightless:
        yield f"{population.weightless:,} of them have no weight, and cannot be drawn."
    yield from gap_lines(found.gaps)
