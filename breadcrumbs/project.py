"""A dbt project folder and one of its targets: where things are, and how to reach its warehouse."""

import json
import secrets
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from breadcrumbs.dialects import PORTABLE
from breadcrumbs.errors import UsageError
from breadcrumbs.manifest import Manifest
from breadcrumbs.profile import Profile, ProfileCache, dbt_environment
from breadcrumbs.settings import FILE_NAME, Settings, read_settings
from breadcrumbs.survey import Survey, fresh_survey
from breadcrumbs.warehouse import ENGINES, Warehouse, connect, require_engine


class Project:
    """Settings and manifest are read once, so a long-lived process makes a new Project for each piece of work."""

    def __init__(self, directory: str | Path = ".", target: str | None = None) -> None:
        self.dir = Path(directory).resolve()
        self._target = target
        if not (self.dir / "dbt_project.yml").is_file():
            raise UsageError(
                f"{self.dir} is not a dbt project: it has no dbt_project.yml. "
                "Give --project DIR, or try `breadcrumbs demo`."
            )

    def require_initialised(self) -> "Project":
        if not (self.dir / FILE_NAME).exists():
            raise UsageError(f"{self.dir} has no {FILE_NAME}. Run `breadcrumbs init` there first.")
        return self

    @cached_property
    def settings(self) -> Settings:
        return read_settings(self.dir)

    @cached_property
    def environment(self) -> Mapping[str, str]:
        return dbt_environment(self.dir)

    @cached_property
    def profile(self) -> Profile:
        return ProfileCache(
            self.dir, self.shared_work_dir, self.key, self._target, self.settings.vars, self.environment
        ).profile()

    @cached_property
    def target(self) -> str:
        return self._target or self.profile.target

    @cached_property
    def connection(self) -> dict[str, Any]:
        """The target's entry in profiles.yml. It may hold secrets: never log or store it."""
        return self.profile.connection

    @property
    def adapter(self) -> str:
        return str(self.connection.get("type"))

    @property
    def is_supported(self) -> bool:
        return self.adapter in ENGINES

    @property
    def landing(self) -> Path:
        return self.dir / self.settings.landing

    @cached_property
    def shared_work_dir(self) -> Path:
        """Scratch files of all targets. Making it also keeps git out of `.breadcrumbs`."""
        path, ignored = self.dir / ".breadcrumbs" / "work", self.dir / ".breadcrumbs" / ".gitignore"
        path.mkdir(parents=True, exist_ok=True)
        if not ignored.exists():
            ignored.write_text("*\n", encoding="utf-8")
        return path

    @cached_property
    def work_dir(self) -> Path:
        """Locks, dbt's artefacts and scratch files for this target. Nothing in it is a record."""
        path = self.shared_work_dir / self.target
        path.mkdir(parents=True, exist_ok=True)
        return path

    def lock(self, name: str) -> FileLock:
        """A lock among this machine's processes, which the system frees when its holder dies."""
        return FileLock(self.work_dir / f"{name}.lock")

    @cached_property
    def key(self) -> bytes:
        """Keys the digests of what may hold a secret. It stays in the work folder; without it, more is rebuilt."""
        path = self.shared_work_dir / "digests.key"
        with FileLock(f"{path}.lock"):
            if not path.exists():
                path.touch(mode=0o600)
                path.write_bytes(secrets.token_bytes(32))
            return path.read_bytes()

    @cached_property
    def survey(self) -> Survey:
        require_engine(self)
        return fresh_survey(self)

    @property
    def manifest_path(self) -> Path:
        _ = self.survey  # which writes it
        return self.work_dir / "manifest.json"

    @cached_property
    def manifest(self) -> Manifest:
        parsed = Manifest(json.loads(self.manifest_path.read_bytes()), self.survey.named)
        return parsed.with_python_assets(self.settings.python_assets)

    def warehouse(self, *, read_only: bool = False, patience: float | None = None) -> AbstractContextManager[Warehouse]:
        """Opens the warehouse, waiting up to `patience` seconds. On DuckDB others wait in turn, so close it soon."""
        return connect(self, read_only=read_only, patience=patience)

    def graph_store(self, *, read_only: bool = False) -> AbstractContextManager[Warehouse]:
        """Opens where lineage graphs are kept: the warehouse, or a local file if we do not connect to it."""
        if self.is_supported:
            return self.warehouse(read_only=read_only)
        local = Project(self.dir, self.target)
        local.connection = {"type": PORTABLE, "path": ".breadcrumbs/graphs.duckdb"}
        return local.warehouse(read_only=read_only)
