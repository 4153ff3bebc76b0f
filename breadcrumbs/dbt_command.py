"""Running dbt as a child process, and parsing the project only when its files have changed."""

import hashlib
import json
import logging
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.profile import find_profiles_dir
from breadcrumbs.settings import read_yaml

if TYPE_CHECKING:
    from breadcrumbs.project import Project

log = logging.getLogger(__name__)

QUIET_ENVIRONMENT = {"DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DO_NOT_TRACK": "1"}
CODE_FOLDERS = {
    "model-paths": "models",
    "seed-paths": "seeds",
    "snapshot-paths": "snapshots",
    "macro-paths": "macros",
    "test-paths": "tests",
    "packages-install-path": "dbt_packages",
}
CODE_SUFFIXES = (".sql", ".yml", ".yaml", ".py", ".csv", ".md", ".jinja")
CLOCK_TIME = re.compile(r"^\d\d:\d\d:\d\d  ?")
ENV_VAR_CALL = re.compile(rb"""env_var\(\s*['"](\w+)""")


def dbt_arguments(project: "Project", arguments: Sequence[str], artefacts: Path) -> list[str]:
    return [
        *(sys.executable, "-c", "from dbt.cli.main import cli; cli()", *arguments),
        *("--project-dir", str(project.dir), "--profiles-dir", str(find_profiles_dir(project.dir))),
        *("--target", project.target, "--vars", json.dumps(project.settings.vars, default=str)),
        *("--target-path", str(artefacts), "--log-path", str(artefacts), "--no-use-colors"),
    ]


def call_dbt(
    project: "Project",
    arguments: Sequence[str],
    artefacts: Path,
    environment: Mapping[str, str] | None = None,
    tell: Callable[[str], None] = lambda line: None,
) -> tuple[bool, str]:
    """Runs dbt to its end, telling each line as it comes. Returns whether it succeeded, and all that it printed."""
    artefacts.mkdir(parents=True, exist_ok=True)
    parsed = project.work_dir / "parse" / "partial_parse.msgpack"
    if parsed.exists() and parsed.parent != artefacts:
        shutil.copy(parsed, artefacts)  # so that dbt does not parse the project again
    lines = []
    with subprocess.Popen(
        dbt_arguments(project, arguments, artefacts),
        cwd=project.dir,  # dbt-duckdb reads a relative `path` from here
        env={**os.environ, **QUIET_ENVIRONMENT, "PYTHONUTF8": "1", **(environment or {})},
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


def run_dbt(
    project: "Project", arguments: Sequence[str], artefacts: Path, environment: Mapping[str, str] | None = None
) -> str:
    succeeded, printed = call_dbt(project, arguments, artefacts, environment)
    if not succeeded:
        raise BreadcrumbsError(f"dbt {arguments[0]} failed:\n{printed}")
    return printed


def parsed_code(project: "Project") -> str:
    """A text that changes whenever the project's files do."""
    return json.loads(project.manifest_path.with_suffix(".stamp").read_text())["fingerprint"]


def fresh_manifest(project: "Project") -> Path:
    """The path of a manifest that matches the project's files and environment as they are now."""
    manifest, stamp = project.work_dir / "manifest.json", project.work_dir / "manifest.stamp"
    with project.lock("parse"):
        files = sorted(_project_files(project.dir))
        parsed = json.loads(stamp.read_text()) if stamp.exists() and manifest.exists() else {}
        if parsed.get("fingerprint") != _fingerprint(files, parsed.get("variables", [])):
            variables = sorted({name.decode() for path in files for name in _variables_in(path)})
            fingerprint = _fingerprint(files, variables)
            log.info("Parsing the dbt project.")
            run_dbt(project, ["parse", "--quiet"], project.work_dir / "parse")
            (project.work_dir / "parse" / "manifest.json").replace(manifest)
            write_whole(stamp, json.dumps({"fingerprint": fingerprint, "variables": variables}))
    return manifest


def write_whole(path: Path, text: str) -> None:
    """No reader sees half of the file."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def _project_files(directory: Path) -> Iterator[Path]:
    yield from directory.glob("*.yml")
    yield from find_profiles_dir(directory).glob("profiles.yml")
    config = read_yaml(directory / "dbt_project.yml")
    for setting, default in CODE_FOLDERS.items():
        folders = config.get(setting) or default
        for folder in [folders] if isinstance(folders, str) else folders:
            for parent, _, names in os.walk(directory / folder, followlinks=True):
                yield from (Path(parent, name) for name in names if name.endswith(CODE_SUFFIXES))


def _variables_in(path: Path) -> list[bytes]:
    return [] if path.suffix == ".csv" else ENV_VAR_CALL.findall(path.read_bytes())


def _fingerprint(files: Sequence[Path], variables: Sequence[str]) -> str:
    stats = [(str(path), path.stat()) for path in files if path.name != ".user.yml"]
    state = [[(name, stat.st_size, stat.st_ctime_ns) for name, stat in stats], [os.getenv(v) for v in variables]]
    return hashlib.sha256(json.dumps(state).encode()).hexdigest()
