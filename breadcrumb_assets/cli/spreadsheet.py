"""`--csv`: a command's rows in full, written as they come, and safe to open in a spreadsheet."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import click

from breadcrumbs.errors import UsageError
from breadcrumbs.project import Project
from breadcrumbs.util.csvtext import as_rows, write_rows


def csv_option(what: str) -> Any:
    return click.option("--csv", "as_csv", is_flag=True, help=f"Print {what} as CSV, in full.")


def for_csv(project: Project, as_csv: bool) -> AbstractContextManager[Project]:
    """Keeps the warehouse open while an answer's rows are written, so that they need not fit in memory."""
    return project.holding() if as_csv else nullcontext(project)


def write_csv(names: Sequence[str], rows: Iterable[Sequence[object]], warnings: Iterable[str] = ()) -> None:
    """Prints rows in UTF-8. What a reader must know beside them goes to standard error."""
    if click.get_current_context().params.get("as_json"):
        raise UsageError("Give --csv or --json, not both.")
    write_rows(sys.stdout.buffer, names, rows)
    sys.stdout.buffer.flush()
    for warning in warnings:
        click.echo(warning, err=True)


def write_records(names: Sequence[str], records: Iterable[object], warnings: Iterable[str] = ()) -> None:
    """Prints mappings or dataclasses as CSV, as `write_csv` does rows."""
    write_csv(names, as_rows(names, records), warnings)
