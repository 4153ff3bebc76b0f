"""Defines `ui`, `explore` and `mcp`, the servers."""

import importlib.util
import os
import runpy
import socket
import sys
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import click
from filelock import Timeout

from breadcrumb_assets.cli.common import Output, command, initialised_project, signers_option
from breadcrumb_assets.instance import dagster_home
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.project import Project


@command()
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True, help="The port to listen on.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Dagster has no login: keep it on loopback.")
def ui(project: Project, port: int, host: str) -> Output:
    """Open Dagster on the project, with its sensors on.

    It runs until Ctrl-C. Without DAGSTER_HOME, runs are kept in .breadcrumbs/dagster, with usage reporting off.
    """
    project.for_loading()  # so that a fault in the project is told here, in plain words
    _require_free(host, port)
    try:
        sole = project.lock("ui").acquire(timeout=0)
    except Timeout:
        raise BreadcrumbsError("`breadcrumbs ui` is running on this project already. Use that, or stop it.") from None
    os.environ |= {
        "DAGSTER_HOME": str(dagster_home(project)),
        "BREADCRUMBS_PROJECT": str(project.dir),
        "BREADCRUMBS_TARGET": project.target,
        "PYTHONWARNINGS": "ignore",
    }
    click.echo(f"Dagster is starting at http://{host}:{port}. It watches {project.settings.landing}.", err=True)
    os.chdir(project.work_dir)  # where no folder of the project can shadow a package
    sys.argv = ["dagster", "dev", "--module-name", "breadcrumb_assets.definitions", "--host", host, "--port", str(port)]
    with sole, warnings.catch_warnings(action="ignore"):
        runpy.run_module("dagster", run_name="__main__")  # in this process, which holds the lock
    return Output({"stopped": True}, "Stopped.")


def _require_free(host: str, port: int) -> None:
    """Refuses a port that is taken, since Dagster's daemon would go on running without a web server."""
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise BreadcrumbsError(f"Cannot listen on {host}:{port}: {why}. Give another --port or --host.") from None


@command(lambda directory, target: partial(initialised_project, directory, target))
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path), required=False)
@click.option("--port", type=click.IntRange(1, 65535), default=3100, show_default=True, help="The port to listen on.")
@signers_option
@click.option("--show-pii", is_flag=True, help="Show columns marked `pii`, those made from them, and quarantined text.")
def explore(opener: partial[Project], file: Path | None, port: int, signers: Path | None, show_pii: bool) -> Output:
    """Browse the tables in a web page, and click any cell to explain it.

    It runs until Ctrl-C. With FILE, a zip of evidence, it shows that close, and needs no project.

    \f
    It has pages for tables, explanations, why a number changed, missing rows, where a row went, closes, lineage and
    deliveries. It is read-only, needs no internet, listens on loopback only, and takes names and values, never SQL. On
    DuckDB it gives way to a run within a second.

    The address holds what is shown, so it can be sent. A page whose data has moved says so, and is never continued or
    exported from another build. The name of an export says if it is stale or incomplete. While dbt cannot parse the
    project, the last version that it could parse is used.

    | Filter | Means |
    |---|---|
    | `osl` | Contains it, in any letter case. When asking why a row is missing, equals it |
    | `= 5`, `!= 5`, `> 1,000`, `=null` | A comparison. As in SQL, NULL meets only `=null` |
    | `>= 2025-09`, `> 9:00`, `> 5 days` | A date, a time or an interval, compared as finely as it is typed |
    | `='a '`, `"<b"` | Quotes keep spaces, and a first character that would be an operator |

    A masked column cannot be sorted or searched by. No personal value goes into an address, even with `--show-pii`, so
    a link to a row of such a table works only with the same `.breadcrumbs/work`.
    """
    from breadcrumbs.evidence.verify import open_evidence
    from breadcrumbs.explorer.server import make_app, make_evidence_app

    if file:
        with open_evidence(file, signers=signers) as opened:
            return _serve(make_evidence_app(file.name, opened, show_pii=show_pii), port)
    if signers:
        raise UsageError("--signers is for a zip of evidence. A project has the setting `signers`.")
    _ = (project := opener()).manifest
    return _serve(make_app(project, show_pii=show_pii), port)


def _serve(app: Any, port: int) -> Output:
    import uvicorn

    with socket.create_server(("127.0.0.1", port)) as listening, suppress(KeyboardInterrupt):
        click.echo(f"The explorer is at http://127.0.0.1:{port}", err=True)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listening])
    return Output({"stopped": True}, "Stopped.")


@command()
@click.option("--show-pii", is_flag=True, help="Give personal data to the assistant, and let `where` read it.")
def mcp(project: Project, show_pii: bool) -> Output:
    """Answer an assistant's read-only questions, over MCP.

    It speaks the Model Context Protocol on standard input and output, and needs the extra `mcp`.

    \f
    Its tools are `models`, `status`, `closes`, `verify_close`, `explain`, `why_changed`, `why_missing`, `follow`,
    `compare`, `blast`, `impact`, `reconcile` and `coverage`, on one target. Answers are masked, come in pages of up to
    100, and carry their gaps. No tool writes or takes SQL. A `where` may hold only its model's unmasked columns,
    constants, comparisons, arithmetic, casts, `lower`, `upper`, `coalesce`, `abs` and `round`.
    """
    if not importlib.util.find_spec("mcp"):
        raise UsageError("`breadcrumbs mcp` needs more packages: pip install 'data-breadcrumbs[mcp]'")
    from breadcrumbs.mcp.server import make_server

    with suppress(KeyboardInterrupt):
        make_server(project, show_pii=show_pii).run("stdio")
    return Output(None, None)
