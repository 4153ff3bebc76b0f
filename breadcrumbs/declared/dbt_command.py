"""Runs a dbt command on a project."""

import json
import logging
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.declared.dbt_process import call_program
from breadcrumbs.errors import BreadcrumbsError

log = logging.getLogger(__name__)

PROGRAM = "from dbt.cli.main import cli; cli()"
CHOSEN = "breadcrumbs-chosen-ids.json"  # a selector, and the file in dbt's target folder that says what it matches


def dbt_arguments(project: ProjectConfig, arguments: Sequence[str], artefacts: Path) -> list[str]:
    """The flags for artifacts and logs win over a team's own `DBT_*` settings, since we read what dbt writes."""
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
        separator = "\n" if "\n" in printed else " "
        raise BreadcrumbsError(f"dbt {arguments[0]} failed:{separator}{printed}")
    return printed


def compile_project(project: ProjectConfig, *ids: str) -> Mapping[str, Any]:
    """Returns manifest.json with the SQL of these nodes, by default of every model and snapshot."""
    log.info("Compiling the dbt project.")
    every = ["--select", "resource_type:model", "resource_type:snapshot", "--indirect-selection", "empty"]
    with tempfile.TemporaryDirectory(prefix="dbt-", dir=project.work_dir) as folder:
        chosen = selection_of(ids, Path(folder)) if ids else every
        run_dbt(project, ["compile", "--quiet", *chosen], Path(folder))
        return json.loads(Path(folder, "manifest.json").read_bytes())
