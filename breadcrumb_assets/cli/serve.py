"""`ui` and `explore`: the two servers."""

import os
import runpy
import socket
import sys
import warnings
from contextlib import suppress

import click
from filelock import Timeout

from breadcrumb_assets.cli.common import Result, command
from breadcrumb_assets.instance import dagster_home
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.project import Project


@command()
@click.option("--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
@click.option("--host", default="127.0.0.1", show_default=True, help="Dagster has no login: keep it on loopback.")
def ui(project: Project, port: int, host: str) -> Result:
    """Open Dagster on the project, with its sensors and schedule on. Runs until Ctrl-C."""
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
    return Result({"stopped": True}, "Stopped.")


def _require_free(host: str, port: int) -> None:
    """Refuses a port that is taken, since Dagster's daemon would go on running without a web server."""
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise BreadcrumbsError(f"Cannot listen on {host}:{port}: {why}. Give another --port or --host.") from None


@command()
@click.option("--port", type=click.IntRange(1, 65535), default=3100, show_default=True)
@click.option("--show-pii", is_flag=True, help="Show columns marked `pii`, those made from them, and quarantined text.")
def explore(project: Project, port: int, show_pii: bool) -> Result:
    """Browse the tables in a web page, and click any cell to see its source cells. Runs until Ctrl-C."""
    import uvicorn

    from breadcrumbs.explorer.server import make_app

    _ = project.manifest
    with socket.create_server(("127.0.0.1", port)) as listening, suppress(KeyboardInterrupt):
        click.echo(f"The explorer is at http://127.0.0.1:{port}", err=True)
        uvicorn.Server(uvicorn.Config(make_app(project, show_pii=show_pii), log_level="warning")).run([listening])
    return Result({"stopped": True}, "Stopped.")
