"""A dbt project folder and one of its targets: where things are, and how to reach its warehouse."""

import json
import secrets
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from breadcrumbs import profile
from breadcrumbs.errors import UsageError
from breadcrumbs.manifest import Manifest, unknown
from breadcrumbs.settings import FILE_NAME, Settings, read_settings
from breadcrumbs.survey import Survey, fresh_survey
from breadcrumbs.warehouse import Warehouse, connect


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
    def target(self) -> str:
        return self._target or profile.rendered(profile.read_profile(self.dir).get("target", "default"))

    @cached_property
    def connection(self) -> dict[str, Any]:
        """The target's entry in profiles.yml. It may hold secrets: never log or store it."""
        outputs = profile.read_profile(self.dir).get("outputs") or {}
        if self.target not in outputs:
            raise unknown("dbt target", self.target, outputs)
        return profile.rendered(outputs[self.target])

    @property
    def landing(self) -> Path:
        return self.dir / self.settings.landing

    @cached_property
    def work_dir(self) -> Path:
        """Locks, dbt's artefacts and scratch files for this target. Nothing in it is a record."""
        path = self.dir / ".breadcrumbs" / "work" / self.target
        path.mkdir(parents=True, exist_ok=True)
        return path

    def lock(self, name: str) -> FileLock:
        """A lock among this machine's processes, which the system frees when its holder dies."""
        return FileLock(self.work_dir / f"{name}.lock")

    @cached_property
    def key(self) -> bytes:
        """Keys the digests of what may hold a secret. It stays in the work folder; without it, more is rebuilt."""
        path = self.work_dir / "digests.key"
        with self.lock("key"):
            if not path.exists():
                path.touch(mode=0o600)
                path.write_bytes(secrets.token_bytes(32))
            return path.read_bytes()

    @cached_property
    def survey(self) -> Survey:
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
