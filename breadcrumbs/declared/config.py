"""Reads what the user declared for a project folder and one dbt target, and gives its work folder and locks."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock

from breadcrumbs.declared.profile import Profile, ProfileCache, dbt_environment
from breadcrumbs.declared.settings import Settings, read_settings
from breadcrumbs.errors import UsageError
from breadcrumbs.util.files import file_system, is_url
from breadcrumbs.util.secrets import Secrets

ERASURE_KEY = "erasure.key"  # in the folder of kept files


class ProjectConfig:
    """A project's folder, settings and target. Each is read once, so make a new one for each piece of work."""

    def __init__(self, directory: str | Path = ".", target: str | None = None) -> None:
        self.dir = Path(directory).resolve()
        self.home = self.dir  # where relative paths to data start; a checkout of other code has the working tree's
        self._target = target
        if not (self.dir / "dbt_project.yml").is_file():
            raise UsageError(
                f"{self.dir} is not a dbt project: it has no dbt_project.yml. "
                "Give --project DIR, or try `breadcrumbs demo`."
            )

    @cached_property
    def settings(self) -> Settings:
        return read_settings(self.dir)

    @cached_property
    def environment(self) -> Mapping[str, str]:
        return dbt_environment(self.dir)

    @cached_property
    def secrets(self) -> Secrets:
        return Secrets(self.environment, self.key, self.erasure_keys)

    def erasure_keys(self, *, create: bool = False) -> list[bytes]:
        """Gives the keys without which an erased key cannot be found from its hash. They stay out of the warehouse."""
        given, kept = os.environ.get("BREADCRUMBS_KEY", "").encode(), self.settings.kept
        is_volume = kept.startswith("/Volumes/") and not Path(kept).exists()
        folder = kept if is_url(kept) else self.dir / (Settings.model_fields["kept"].default if is_volume else kept)
        system, path = file_system(f"{folder}/{ERASURE_KEY}")
        if create and not given and not system.exists(path):
            system.makedirs(path.rpartition("/")[0], exist_ok=True)
            system.pipe_file(path, os.urandom(32).hex().encode())
        return [key for key in (given, system.exists(path) and system.cat_file(path)) if key]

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
    def landing(self) -> Path:
        return self.dir / self.settings.landing

    @cached_property
    def shared_work_dir(self) -> Path:
        """The folder for the scratch files of all targets. Making it also keeps git out of `.breadcrumbs`."""
        path, ignored = self.dir / ".breadcrumbs" / "work", self.dir / ".breadcrumbs" / ".gitignore"
        path.mkdir(parents=True, exist_ok=True)
        if not ignored.exists():
            ignored.write_text("*\n", encoding="utf-8")
        return path

    @cached_property
    def work_dir(self) -> Path:
        """The folder for this target's locks, dbt's artefacts and scratch files. Nothing in it is a record."""
        path = self.shared_work_dir / self.target
        path.mkdir(parents=True, exist_ok=True)
        return path

    def lock(self, name: str) -> FileLock:
        """Gives a lock among this machine's processes, which the system frees when its holder dies."""
        return FileLock(self.work_dir / f"{name}.lock")

    @cached_property
    def key(self) -> bytes:
        """The key for digests of what may hold a secret. It stays in the work folder; without it, more is rebuilt."""
        if given := os.environ.get("BREADCRUMBS_KEY"):  # where each run has a new disk
            return given.encode()
        path = self.shared_work_dir / "digests.key"
        with FileLock(f"{path}.lock"):
            if not path.exists():
                path.touch(mode=0o600)
                path.write_bytes(os.urandom(32))
            return path.read_bytes()
