"""Runs a dbt command on a project."""

import json
import logging
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from breadcrumbs.config import ProjectConfig
from breadcrumbs.dbt_process import call_program
from breadcrumbs.errors import BreadcrumbsError

log = logging.getLogger(__name__)

PROGRAM = "from dbt.cli.main import cli; cli()"


def dbt_arguments(project: ProjectConfig, arguments: Sequence[str], artefacts: Path) -> list[str]:
    """The flags for artifacts and logs win over a team's own `DBT_*` settings, since we read what dbt writes."""
    return [
        *arguments,
        *("--project-dir", str(project.dir), "--profiles-dir", project.profile.folder),
        *("--target", project.target, "--vars", json.dumps(project.settings.vars, default=str)),
        *("--target-path", str(artefacts), "--log-path", str(artefacts)),
        *("--write-json", "--log-format", "text", "--no-use-colors"),
    ]


def call_dbt(
    project: ProjectConfig,
    arguments: Sequence[str],
    artefacts: Path,
    environment: Mapping[str, str] | None = None,
    tell: Callable[[str], None] = lambda line: None,
    program: str = PROGRAM,
) -> tuple[bool, str]:
    """Runs dbt to its end, telling each line as it comes. Returns whether it succeeded, and all that it printed."""
    artefacts.mkdir(parents=True, exist_ok=True)
    parsed = project.work_dir / "parse" / "partial_parse.msgpack"
    if parsed.exists() and parsed.parent != artefacts:
        shutil.copy(parsed, artefacts)  # so that dbt does not parse the project again
    given = dbt_arguments(project, arguments, artefacts)
    # dbt-duckdb reads a relative `path` from the working folder.
    return call_program(program, given, project.dir, {**project.environment, **(environment or {})}, tell)


def run_dbt(project: ProjectConfig, arguments: Sequence[str], artefacts: Path, program: str = PROGRAM) -> str:
    succeeded, printed = call_dbt(project, arguments, artefacts, program=program)
    if not succeeded:
        raise BreadcrumbsError(f"dbt {arguments[0]} failed:\n{printed}")
    return printed


def compile_project(project: ProjectConfig, *selection: str) -> Mapping[str, Any]:
    """Returns manifest.json with the SQL of the selected nodes, by default of every model and snapshot."""
    log.info("Compiling the dbt project.")
    chosen = [
        "--select",
        *(selection or ("resource_type:model", "resource_type:snapshot")),
        "--indirect-selection",
        "empty",
    ]
    with tempfile.TemporaryDirectory(prefix="dbt-", dir=project.work_dir) as folder:
        run_dbt(project, ["compile", "--quiet", *chosen], Path(folder))
        return json.loads(Path(folder, "manifest.json").read_bytes())
