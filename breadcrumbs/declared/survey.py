"""Keeps what dbt makes of a project without a warehouse, for as long as the project's fingerprint holds."""

import dataclasses
import hashlib
import json
import logging
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.declared.dbt_command import run_dbt
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.util.digests import SECRET_PREFIX, digest, keyed_digest, without_secrets
from breadcrumbs.util.files import write_whole
from breadcrumbs.util.jsontext import to_json

log = logging.getLogger(__name__)

VERSION = 2  # of fingerprints: raise it when they cover more, or when the same SQL gets another capsule
SUFFIXES = (".sql", ".yml", ".yaml", ".py", ".csv", ".md", ".jinja", ".jinja2", ".j2", ".js")
JINJA = re.compile(r"\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
PARSE = ("parse", "--quiet", "--log-level-file", "none")
PARSE_ERROR = re.compile("(Compilation|Parsing) Error(?!.*Env var required)", re.DOTALL)  # one that only an edit mends
# dbt's import makes many lasting objects, which the collector would search again and again.
PROGRAM = "import atexit, gc; gc.set_threshold(100_000); atexit.register(gc.freeze); "
PROGRAM += "from breadcrumbs.dbt_hook.compile_offline import main; main()"


@dataclass(frozen=True)
class Compiled:
    """One node's code as it came out. None is not known: its Jinja asked the warehouse or the clock, or failed."""

    sql: Sequence[str] | None = None  # digests, in both forms; an incremental model has two branches
    hooks: Sequence[str] | None = None
    cut: str | None = None  # the cut that it was compiled for, if its Jinja read that
    volatile: bool = False  # it is a test whose verdict may change though the nodes that it tests have not
    text: str | None = None  # a test's SQL, unless it may hold a secret or is not the same on every run
    branches: Sequence[str] = ()  # a model's SQL, on the same terms: its first build, then any incremental one


@dataclass
class Survey:
    """What dbt made of the project's files, without a warehouse."""

    fingerprint: str = ""  # of the whole project; empty where it was not taken
    compiled: dict[str, Compiled] = field(default_factory=dict)  # by the id of a node or test
    named: dict[str, list[str]] = field(default_factory=dict)  # the nodes that each reads without `ref` or `source`
    tracked: list[str] = field(default_factory=list)  # the ids that `track` selects, where it is a selector
    start_settings: str | None = None  # a digest of what on-run-start hooks set or define
    start_writes: bool = False  # they may change a table
    hook_targets: list[str] = field(default_factory=list)  # the models that on-run-start or -end hooks write to
    hooks_export: bool = False  # they may copy rows elsewhere
    warnings_fail: bool = False  # dbt may take a warning for an error
    variables: list[Mapping[str, Any]] = field(default_factory=list)  # as given, then as each package declares them
    version: str = ""  # the dbt project's
    dispatch: Any = None
    parsed_environment: list[str] = field(default_factory=list)  # the variables read while parsing
    environment: list[str] = field(default_factory=list)  # and while compiling
    folders: list[str] = field(default_factory=list)  # where dbt looks for files
    model_files: list[str] = field(default_factory=list)  # the SQL files of the project's own models
    rest_state: str = ""  # as `files_state`, of all other files
    files_state: str = ""
    settings_state: str = ""


def stored_survey(project: ProjectConfig) -> Survey | None:
    """The last survey, if none of the project's files has changed since."""
    survey = last_survey(project)
    return survey if survey and survey.files_state == files_state(project, survey) else None


def last_survey(project: ProjectConfig) -> Survey | None:
    """The survey of the last time that dbt could parse the project."""
    path = project.work_dir / "survey.json"
    stored = json.loads(path.read_bytes()) if path.exists() else {}
    return _survey(stored) if stored.keys() == {field.name for field in dataclasses.fields(Survey)} else None


def fresh_survey(project: ProjectConfig) -> Survey:
    """The survey of the project as it is now. `manifest.json` in the work folder then matches it."""
    with project.lock("parse"):
        survey = stored_survey(project) if (project.work_dir / "manifest.json").exists() else None
        if survey and survey.settings_state == _settings_state(project, survey):
            return survey
        return _take(project)


def survey_for_loading(project: ProjectConfig) -> tuple[Survey, str | None]:
    """Gives `fresh_survey` or, if dbt cannot parse the project, the last survey and dbt's error.

    That is only while nothing that a contract is read from has changed since.
    """
    noted = project.work_dir / "parse_error.json"
    known = json.loads(noted.read_bytes()) if noted.exists() else None
    if known and (last := _with_same_contracts(project)) and known["state"] == files_state(project, last):
        return last, known["error"]
    began = time.time_ns()
    try:
        survey = fresh_survey(project)
    except BreadcrumbsError as error:
        if not (last := _with_same_contracts(project)):
            raise
        # Sensors would otherwise start dbt at every tick. A dbt that was killed is tried again.
        unedited = all(path.stat().st_ctime_ns < began for path in project_files(project, last))
        if unedited and PARSE_ERROR.search(str(error)):
            write_whole(noted, json.dumps({"state": files_state(project, last), "error": str(error)}))
        return last, str(error)
    noted.unlink(missing_ok=True)
    return survey, None


def _with_same_contracts(project: ProjectConfig) -> Survey | None:
    survey, manifest = last_survey(project), project.work_dir / "manifest.json"
    if not (survey and survey.fingerprint and manifest.exists()):
        return None
    sources = json.loads(manifest.read_bytes())["sources"].values()
    declaring = {"dbt_project.yml", *(source["original_file_path"] for source in sources)}
    # By name, since a package's paths start at the package.
    files = [path for path in project_files(project, survey) if path.as_posix().endswith(tuple(declaring))]
    all_there = all(any(path.as_posix().endswith(name) for path in files) for name in declaring)
    unedited = all(path.stat().st_ctime_ns <= manifest.stat().st_mtime_ns for path in files)
    return survey if all_there and unedited and survey.settings_state == _settings_state(project, survey) else None


def _take(project: ProjectConfig) -> Survey:
    log.info("Parsing and compiling the dbt project.")
    folder = project.work_dir / "parse"
    folder.mkdir(exist_ok=True)
    write_whole(folder / "began", "")
    # dbt's partial parse misses a macro that is passed as a value, and keeps the paths of a folder that was copied.
    if not _parsed_in_part(project, folder):
        run_dbt(project, [*PARSE, "--no-partial-parse"], folder, program=PROGRAM)
    survey = _survey(json.loads((folder / "survey.json").read_bytes()))
    files, began = project_files(project, survey), (folder / "began").stat().st_ctime_ns
    contents = [(os.path.relpath(path, project.dir), _content(path)) for path in files if path.name != "profiles.yml"]
    state, survey.settings_state = files_state(project, survey), _settings_state(project, survey)
    rest = files_state(project, survey, survey.model_files)
    if all(path.stat().st_ctime_ns <= began for path in files):  # otherwise dbt may have read an earlier version
        survey.files_state, survey.rest_state = state, rest
        survey.fingerprint = keyed_digest(project.key, contents, survey.settings_state)
    (project.work_dir / "survey.json").unlink(missing_ok=True)
    (folder / "manifest.json").replace(project.work_dir / "manifest.json")
    write_whole(project.work_dir / "survey.json", to_json(survey))
    return survey


def _parsed_in_part(project: ProjectConfig, folder: Path) -> bool:
    """Has dbt parse only the edited models, if no other file has changed. That counts if only their SQL is new."""
    last, manifest = last_survey(project), project.work_dir / "manifest.json"
    if not (last and manifest.exists() and last.rest_state == files_state(project, last, last.model_files)):
        return False
    if last.settings_state != _settings_state(project, last):
        return False
    before = json.loads(manifest.read_bytes())
    was = {entry["original_file_path"]: entry.get("raw_code") or "" for entry in before["nodes"].values()}
    for name in last.model_files:  # with other Jinja it would seldom count, and the time would be lost
        path = project.dir / name
        if not path.is_file() or JINJA.findall(was.get(name, "")) != JINJA.findall(path.read_text("utf-8", "replace")):
            return False
    run_dbt(project, [*PARSE, "--partial-parse"], folder, program=PROGRAM)
    return _without_sql(before) == _without_sql(json.loads((folder / "manifest.json").read_bytes()))


def _without_sql(data: Mapping[str, Any]) -> dict[str, Any]:
    parts = {name: part for name, part in data.items() if name != "metadata" and isinstance(part, dict)}
    for entry in (entry for part in parts.values() for entry in part.values() if isinstance(entry, dict)):
        for name in ("created_at", *(("raw_code", "checksum") if entry.get("resource_type") == "model" else ())):
            entry.pop(name, None)
    return parts


def _survey(stored: Mapping[str, Any]) -> Survey:
    return Survey(**{**stored, "compiled": {key: Compiled(**one) for key, one in stored["compiled"].items()}})


def _content(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def project_files(project: ProjectConfig, survey: Survey) -> list[Path]:
    def in_folders() -> Iterator[Path]:
        for folder in survey.folders:
            for parent, _, names in os.walk(project.dir / folder, followlinks=True):
                yield from (Path(parent, name) for name in names if name.lower().endswith(SUFFIXES))

    beside = (*project.dir.glob("*.yml"), project.dir / ".dbtignore", Path(project.profile.folder, "profiles.yml"))
    return sorted(path for path in {*beside, *in_folders()} if path.name != ".user.yml" and path.is_file())


def files_state(project: ProjectConfig, survey: Survey, but: Sequence[str] = ()) -> str:
    """Changes whenever a file does, but for those named: no program can set a file's ctime."""
    left_out = {project.dir / name for name in but}
    stats = ((str(path), path.stat()) for path in project_files(project, survey) if path not in left_out)
    return digest([(name, stat.st_ino, stat.st_size, stat.st_ctime_ns) for name, stat in stats])


def _settings_state(project: ProjectConfig, survey: Survey) -> str:
    flags = (name for name in project.environment if name.startswith("DBT_") and not name.startswith(SECRET_PREFIX))
    environment = {name: project.environment.get(name) for name in (*flags, *survey.environment)}
    versions = [version(name) for name in ("data-breadcrumbs", "dbt-core", f"dbt-{project.adapter}")]
    target = without_secrets(project.connection)
    declared = (project.settings.vars, project.settings.track)
    return keyed_digest(project.key, VERSION, versions, environment, project.target, target, declared)
