"""Has dbt resolve a target. The answer is kept, without its values, so that dbt need not start again."""

import dataclasses
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, reduce
from importlib.metadata import version
from operator import getitem
from pathlib import Path
from typing import Any

from breadcrumbs.declared.dbt_process import Program
from breadcrumbs.declared.settings import read_yaml
from breadcrumbs.errors import UsageError
from breadcrumbs.util.digests import SECRET_NAME, SECRET_PREFIX, digest, keyed_digest, without_secrets
from breadcrumbs.util.files import write_whole

PROGRAM = "from breadcrumbs.dbt_hook.resolve_profile import main; main()"
ONLY_A_VARIABLE = re.compile(r"""\{\{-?\s*env_var\(\s*['"](\w+)['"]\s*(,\s*['"][^'"]*['"]\s*)?\)\s*-?\}\}""")

Environment = Mapping[str, str]
Place = list[str | int]  # of a value, within a target's settings


@dataclass(frozen=True)
class Profile:
    """A dbt target, as dbt resolves it."""

    name: str
    folder: str  # that holds profiles.yml
    target: str
    targets: list[str]
    connection: dict[str, Any]  # the target's settings. They may hold secrets: never log or store them
    full_refresh: bool = False  # dbt's setting of that name
    variables_read: list[str] = dataclasses.field(default_factory=list)  # from the environment
    flags_set: list[str] = dataclasses.field(default_factory=list)  # those of `dbt build` that the environment sets


@cache
def dbt_version() -> tuple[int, ...]:
    return tuple(map(int, version("dbt-core").split(".")[:2]))


def dbt_environment(project_dir: Path) -> Environment:
    """Returns the environment that dbt has in the project's folder. From 1.12 it also reads the nearest `.env`."""
    files = (folder / ".env" for folder in (project_dir, *project_dir.parents))
    if dbt_version() < (1, 12) or not (file := next(filter(Path.is_file, files), None)):
        return os.environ
    from dotenv import dotenv_values

    return {**{name: value for name, value in dotenv_values(file).items() if value is not None}, **os.environ}


def find_project_dir() -> Path:
    """Returns the folder that dbt would take: the one in its variable, or the nearest with a dbt_project.yml."""
    chosen = os.environ.get("DBT_ENGINE_PROJECT_DIR") or os.environ.get("DBT_PROJECT_DIR")
    projects = (folder for folder in (Path.cwd(), *Path.cwd().parents) if (folder / "dbt_project.yml").exists())
    return Path(chosen) if chosen else next(projects, Path())


@dataclass(frozen=True)
class ProfileCache:
    """Gives a project's profile, and asks dbt only when what it rests on has changed."""

    project_dir: Path
    folder: Path
    key: bytes
    target: str | None  # None is the one that dbt chooses
    variables: Mapping[str, Any]
    environment: Environment

    def profile(self) -> Profile:
        path = self.folder / f"profile-{digest(self.target)}.json"
        if path.exists():
            kept = json.loads(path.read_bytes())
            profile = Profile(**kept["profile"])
            if kept["state"] == self._state(profile):
                return self._with_values(profile, kept["origins"])
        profile = self._ask_dbt()
        origins = list(self._origins(profile))
        if all(origin for _, origin in origins):
            secret = {origin[1:] for place, origin in origins if origin and SECRET_NAME.search(f"{place} {origin}")}
            bare = _filled(profile, [(place, None) for place, _ in origins])
            bare = dataclasses.replace(bare, variables_read=sorted({*profile.variables_read} - secret))
            write_whole(path, json.dumps({"profile": vars(bare), "origins": origins, "state": self._state(bare)}))
        return profile

    def _ask_dbt(self) -> Profile:
        arguments = ["--project-dir", str(self.project_dir), "--vars", json.dumps(self.variables, default=str)]
        arguments += ["--target", self.target] if self.target else []
        resolving = Program(PROGRAM, arguments, Path.cwd(), self.environment).run()
        succeeded, printed = resolving.succeeded, resolving.printed
        if not succeeded:
            raise UsageError(printed)
        return Profile(**json.loads(printed.rpartition("\n")[2]))

    def _state(self, profile: Profile) -> str:
        """Gives a digest of the files and variables that dbt's answer rests on."""
        folders = (self.project_dir, Path.cwd(), Path(profile.folder))
        files = {self.project_dir / "dbt_project.yml", *(folder / "profiles.yml" for folder in folders)}
        stats = sorted(
            (str(path), (stat := path.stat()).st_ino, stat.st_ctime_ns) for path in filter(Path.exists, files)
        )
        names = {"HOME", *profile.variables_read, *(name for name in self.environment if name.startswith("DBT_"))}
        values = {name: name.startswith(SECRET_PREFIX) or self.environment.get(name) for name in names}
        relative = [
            Path(self.environment.get(name, "")).resolve() for name in sorted(names) if name.endswith("_PROFILES_DIR")
        ]
        return keyed_digest(self.key, stats, values, relative, self.variables, dbt_version())

    def _origins(self, profile: Profile) -> Iterator[tuple[Place, str | None]]:
        """Yields each setting that is not to be stored, with where to find it again: `file`, `$NAME`, or nowhere."""
        written = _as_written(profile)
        for place, value in _leaves(profile.connection, []):
            raw = reduce(_part, place, written)
            if raw == value:
                yield place, "file"
            elif (variable := ONLY_A_VARIABLE.fullmatch(str(raw))) and self.environment.get(variable[1]) == value:
                yield place, f"${variable[1]}"
            elif SECRET_NAME.search(f"{place} {raw}") or without_secrets(value) != value:
                yield place, None

    def _with_values(self, profile: Profile, origins: list[tuple[Place, str]]) -> Profile:
        if any(origin != "file" and origin[1:] not in self.environment for _, origin in origins):
            return self._ask_dbt()
        written = _as_written(profile)
        found = [
            (place, reduce(getitem, place, written) if origin == "file" else self.environment[origin[1:]])
            for place, origin in origins
        ]
        return _filled(profile, found)


def _filled(profile: Profile, values: list[tuple[Place, Any]]) -> Profile:
    connection = json.loads(json.dumps(profile.connection))
    for (*within, last), value in values:
        reduce(getitem, within, connection)[last] = value
    return dataclasses.replace(profile, connection=connection)


def _part(written: Any, name: str | int) -> Any:
    """Steps into a setting as it is written. One piece of Jinja may stand for a whole list or mapping."""
    return written if isinstance(written, str) else written[name]


def _as_written(profile: Profile) -> Any:
    written = read_yaml(Path(profile.folder, "profiles.yml"))[profile.name]["outputs"][profile.target]
    return json.loads(json.dumps(written, default=str))


def _leaves(value: Any, place: Place) -> Iterator[tuple[Place, Any]]:
    if isinstance(value, dict | list):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, [*place, name])
    else:
        yield place, value
