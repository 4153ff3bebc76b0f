"""Runs dbt as a child process."""

import json
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from breadcrumbs.errors import BreadcrumbsError

if TYPE_CHECKING:
    from breadcrumbs.project import Project

log = logging.getLogger(__name__)

QUIET_ENVIRONMENT = {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DO_NOT_TRACK": "1"}
PROGRAM = "from dbt.cli.main import cli; cli()"
CLOCK_TIME = re.compile(r"^\d\d:\d\d:\d\d  ?")


def dbt_arguments(project: "Project", arguments: Sequence[str], artefacts: Path) -> list[str]:
    """The flags for artifacts and logs win over a team's own `DBT_*` settings, since we read what dbt writes."""
    return [
        *arguments,
        *("--project-dir", str(project.dir), "--profiles-dir", project.profile.folder),
        *("--target", project.target, "--vars", json.dumps(project.settings.vars, default=str)),
        *("--target-path", str(artefacts), "--log-path", str(artefacts)),
        *("--write-json", "--log-format", "text", "--no-use-colors"),
    ]


def call_dbt(
    project: "Project",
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


def call_program(
    program: str,
    arguments: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    tell: Callable[[str], None] = lambda line: None,
) -> tuple[bool, str]:
    """Runs a line of Python that uses dbt."""
    lines = []
    with subprocess.Popen(
        [sys.executable, "-c", program, *arguments],
        cwd=folder,
        env={**environment, **QUIET_ENVIRONMENT, "PYTHONUTF8": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            for line in process.stdout or ():
                lines.append(CLOCK_TIME.sub("", line.rstrip()))
                tell(lines[-1])
        except BaseException:
            process.send_signal(signal.SIGINT)  # dbt then cancels its statements
            raise
    return process.returncode == 0, "\n".join(lines).strip()


def run_dbt(project: "Project", arguments: Sequence[str], artefacts: Path, program: str = PROGRAM) -> str:
    succeeded, printed = call_dbt(project, arguments, artefacts, program=program)
    if not succeeded:
        raise BreadcrumbsError(f"dbt {arguments[0]} failed:\n{printed}")
    return printed


def write_whole(path: Path, text: str) -> None:
    """No reader sees half of the file."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)
