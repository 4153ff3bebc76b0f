"""Runs a dbt command on a project."""

import json
import logging
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.declared.dbt_process import Program
from breadcrumbs.errors import BreadcrumbsError

log = logging.getLogger(__name__)

PROGRAM = "from dbt.cli.main import cli; cli()"
CHOSEN = "breadcrumbs-chosen-ids.json"  # a selector, and the file in dbt's target folder that says what it matches


def dbt_arguments(project: ProjectConfig, arguments: Sequence[str], artefacts: Path) -> list[str]:
    """Adds the project, and flags for artifacts and logs. Those win over a team's `DBT_*`, since we read the files."""
    return [
        *arguments,
        *("--project-dir", str(project.dir), "--profiles-dir", project.profile.folder),
        *("--target", project.target, "--vars", json.dumps(project.settings.vars, default=str)),
        *("--target-path", str(artefacts), "--log-path", str(artefacts)),
        *("--write-json", "--log-format", "text", "--no-use-colors"),
    ]


def selection_of(ids: Iterable[str], artefacts: Path) -> list[str]:
    """Gives the arguments that select just these nodes and tests. Our hook reads their ids from a file.

    None of dbt's own selectors matches by id: a name also matches a folder, a package or a pattern.
    """
    (artefacts / CHOSEN).write_text(json.dumps(list(ids)), encoding="utf-8")
    return ["--select", f"fqn:{CHOSEN}", "--indirect-selection", "empty"]


def dbt_program(
    project: ProjectConfig,
    arguments: Sequence[str],
    artefacts: Path,
    environment: Mapping[str, str] | None = None,
    code: str = PROGRAM,
) -> Program:
    """Prepares a dbt command on the project, which writes into the folder `artefacts`."""
    artefacts.mkdir(parents=True, exist_ok=True)
    parsed = project.work_dir / "parse" / "partial_parse.msgpack"
    if parsed.exists() and parsed.parent != artefacts:
        shutil.copy(parsed, artefacts)  # so that dbt does not parse the project again
    given = dbt_arguments(project, arguments, artefacts)
    # dbt-duckdb reads a relative `path` from the working folder.
    return Program(code, given, project.home, {**project.environment, **(environment or {})})


def run_dbt(project: ProjectConfig, arguments: Sequence[str], artefacts: Path, program: str = PROGRAM) -> str:
    """Runs a dbt command, and gives what it printed. Raises if it fails."""
    dbt = dbt_program(project, arguments, artefacts, code=program).run()
    if not dbt.succeeded:
        separator = "\n" if "\n" in dbt.printed else " "
        raise BreadcrumbsError(f"dbt {arguments[0]} failed:{separator}{dbt.printed}")
    return dbt.printed


def compile_project(project: ProjectConfig, *ids: str) -> Mapping[str, Any]:
    """Returns manifest.json with the SQL of these nodes, by default of every model and snapshot."""
    log.info("Compiling the dbt project.")
    every = ["--select", "resource_type:model", "resource_type:snapshot", "--indirect-selection", "empty"]
    with tempfile.TemporaryDirectory(prefix="dbt-", dir=project.work_dir) as folder:
        chosen = selection_of(ids, Path(folder)) if ids else every
        run_dbt(project, ["compile", "--quiet", *chosen], Path(folder))
        return json.loads(Path(folder, "manifest.json").read_bytes())
