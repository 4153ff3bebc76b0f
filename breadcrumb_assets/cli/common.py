"""Holds what every command shares: --project, --target and --json, exit codes, and readable output."""

import dataclasses
import datetime as dt
import functools
import json
import logging
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from breadcrumb_assets.erasing import finish_erasures
from breadcrumbs.declared.profile import find_project_dir
from breadcrumbs.errors import BreadcrumbsError, refusal_of_disk
from breadcrumbs.project import Project
from breadcrumbs.util.jsontext import to_json

# These first finish an erasure that was killed. `run` asks for one itself, on the connection that it has.
WRITING = ("replay", "close", "sign", "accept", "reject", "withdraw", "reload", "erase", "pin", "remove")


@dataclasses.dataclass(frozen=True)
class Output:
    """What a command has to print, and whether it succeeded."""

    data: object  # printed under --json
    text: str | None  # printed otherwise; None if the command has printed its rows itself
    ok: bool = True  # false exits 1


class Date(click.ParamType):
    """An option that takes a date."""

    name = "YYYY-MM-DD"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> dt.date:
        try:
            return dt.date.fromisoformat(str(value))
        except ValueError:
            self.fail(f"'{value}' is not a date like 2025-09-30", param, ctx)


def strict_option(when: str) -> Callable[[Any], Any]:
    return click.option("--strict", is_flag=True, help=f"Exit 1 if {when}.")


pii_option = click.option("--show-pii/--mask-pii", default=False, help="Show personal data. It is masked by default.")
signers_option = click.option(
    "--signers",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The keys that may sign, in OpenSSH's allowed_signers format.",
)


def dbt_project(directory: Path | None, target: str | None) -> Project:
    return Project(directory or find_project_dir(), target)


def initialised_project(directory: Path | None, target: str | None) -> Project:
    return dbt_project(directory, target).require_initialised()


def command(
    open_project: Callable[[Path | None, str | None], object] = initialised_project,
) -> Callable[[Callable[..., Output]], click.Command]:
    """Makes a command of a function that takes the project, then its own options, and returns a Output."""

    def decorate(function: Callable[..., Output]) -> click.Command:
        @click.command(function.__name__.replace("_", "-"))
        @click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
        @click.option("--target", metavar="NAME", help="The dbt target. Default: dbt's.")
        @click.option("--project", type=click.Path(path_type=Path), metavar="DIR", help="Default: dbt's.")
        @functools.wraps(function)
        def call(project: Path | None, target: str | None, as_json: bool, **options: Any) -> None:
            _show_progress()
            try:
                opened = open_project(project, target)
                if isinstance(opened, Project) and _writes(function.__name__, options) and opened.is_supported:
                    finish_erasures(opened)
                result = function(opened, **options)
            except BrokenPipeError:
                raise  # click ends quietly, as `| head` expects
            except Exception as error:
                # Each library has an error of its own for a disk that is full.
                if not (isinstance(error, BreadcrumbsError | OSError) or refusal_of_disk(str(error))):
                    raise
                click.echo(f"Error: {error}", err=True)
                if as_json:
                    click.echo(json.dumps({"error": str(error)}))
                sys.exit(error.exit_code if isinstance(error, BreadcrumbsError) else 1)
            if result.text is not None:
                click.echo(to_json(result.data, indent=2) if as_json else result.text)
            sys.exit(0 if result.ok else 1)

        return call

    return decorate


def _writes(name: str, options: Mapping[str, Any]) -> bool:
    return (name in WRITING or bool(options.get("repair"))) and not (
        (name == "close" and options["verify"]) or options.get("dry_run")
    )


def _show_progress() -> None:
    """Prints the library's log, in which it tells of long work, to standard error."""
    logger = logging.getLogger("breadcrumbs")
    logger.handlers = [logging.StreamHandler(sys.stderr)]
    logger.setLevel(logging.INFO)
    logger.propagate = False


def table(rows: Sequence[Mapping[str, object]], columns: Sequence[str] | None = None) -> str:
    """Lays rows out as aligned text, wrapped to the terminal and never cut short."""
    if not rows:
        return "(none)"
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    names = list(columns or rows[0])
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in names:
        numeric = any(type(row.get(name)).__name__ in ("int", "float", "Decimal") for row in rows)
        grid.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(_cell(row.get(name))) for name in names))
    console = Console(width=None if sys.stdout.isatty() else 10_000, color_system=None)
    with console.capture() as captured:
        console.print(grid)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def _cell(value: object) -> str:
    if isinstance(value, Mapping):
        return "\n".join(f"{key}: {_cell(item)}".replace("\n", "\n  ") for key, item in value.items())
    if isinstance(value, list | tuple):
        return "\n".join(map(_cell, value))
    text = "" if value is None else str(value)
    # Data must not be able to steer the terminal.
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)
