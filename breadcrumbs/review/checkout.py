"""Writes a project's files as they were at a git ref into a folder of ours. It changes nothing of git's."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import rmtree
from typing import Any

from breadcrumbs.declared.dbt_command import PROGRAM
from breadcrumbs.declared.dbt_process import Program
from breadcrumbs.declared.settings import FILE_NAME, read_yaml
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.catalog.declared_code import ENGINE_SETTINGS

SUBMODULE = "160000"
# With an index of our own, these would still write to the repository, or leave files out.
SWITCHED_OFF = ("core.splitIndex", "core.sparseCheckout", "core.fsmonitor", "core.untrackedCache", "index.sparse")
NO_REF = "Leave --against out to compare with the code last built."


class Checkout(ParsedProject):
    """The project's code at a commit, with the working tree's target, environment and data."""

    def __init__(self, directory: Path, working: ParsedProject, ref: str, commit: str, gaps: list[str]) -> None:
        super().__init__(directory, working.target)
        self.home, self.ref, self.commit, self.gaps = working.home, ref, commit, gaps
        self.label = f"The code at {ref}"
        self.profile, self.environment, self.secrets = working.profile, working.environment, working.secrets
        (self.dir / FILE_NAME).touch()  # without which dbt would run unconfined
        kept = {name: getattr(working.settings, name) for name in ("ledger_schema", "main_target")}
        self.settings = self.settings.model_copy(update=kept)
        # dbt's process reads it from there, and digests under two keys could not be compared.
        key = self.shared_work_dir / "digests.key"
        key.touch(mode=0o600)
        key.write_bytes(working.key)


@contextmanager
def checked_out(project: ParsedProject, ref: str) -> Iterator[Checkout]:
    """Gives the project at the ref, with its packages. The caller holds the lock that keeps other reviews out."""
    root, commit = _resolve(project.dir, ref)
    folder = project.work_dir / "review"
    rmtree(folder, ignore_errors=True)
    try:
        tree = _Tree(root, commit, folder)
        directory = tree.write(project.dir)
        if not (directory / "dbt_project.yml").is_file():
            raise UsageError(f"At {ref} there is no dbt project in {project.dir}. Name a later ref. {NO_REF}")
        tree.write_code(project.dir)
        _install_packages(tree, project, directory, ref)
        yield Checkout(directory, project, ref, commit, [*tree.gaps, *_profile_gaps(tree, project)])
    finally:
        rmtree(folder, ignore_errors=True)


def _resolve(directory: Path, ref: str) -> tuple[Path, str]:
    try:
        root = Path(_git(directory, "rev-parse", "--show-toplevel").rstrip("\n"))
    except (BreadcrumbsError, FileNotFoundError) as error:
        raise UsageError(f"--against needs git, and a repository around {directory}. {NO_REF} ({error})") from None
    try:
        found = _git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}").strip()
    except (BreadcrumbsError, ValueError):
        found = ""
    if not found.isalnum():
        raise UsageError(f"git has no commit {ref!r}. In a shallow clone, fetch it first. {NO_REF}")
    return root, found


def _git(directory: Path, *arguments: str, given: str = "", index: Path | None = None) -> str:
    switches = (part for name in SWITCHED_OFF for part in ("-c", f"{name}=false"))
    environment = {**os.environ, "GIT_OPTIONAL_LOCKS": "0", **({"GIT_INDEX_FILE": str(index)} if index else {})}
    command = ["git", "--literal-pathspecs", *switches, *arguments]
    done = subprocess.run(command, cwd=directory, env=environment, input=os.fsencode(given), capture_output=True)
    if done.returncode:
        raise BreadcrumbsError(f"git {arguments[0]} failed: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout)


class _Tree:
    """One commit, of which parts are written on demand. Paths are given as the working tree has them."""

    def __init__(self, root: Path, commit: str, folder: Path) -> None:
        self.root, self.commit, self.folder = root, commit, folder
        self.gaps: list[str] = []
        self._written: list[Path] = []

    def write(self, path: Path) -> Path:
        """Writes a file or a folder, and what its links point to. Gives its place, or itself if git cannot have it."""
        path = Path(os.path.normpath(path))
        if not path.is_relative_to(self.root):
            return path
        place = self.folder / path.relative_to(self.root)
        if any(map(path.is_relative_to, self._written)):
            return place
        self._written.append(path)
        listed = _git(self.root, "ls-tree", "-r", "-z", self.commit, "--", str(path.relative_to(self.root)))
        entries = [
            (*about.split(), name) for about, _, name in (one.partition("\t") for one in listed.split("\0")[:-1])
        ]
        files = [name for mode, _, _, name in entries if mode != SUBMODULE and not name.endswith(".duckdb")]
        self.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.folder) as temporary:
            index, into = Path(temporary, "index"), f"--prefix={self.folder}/"
            _git(self.root, "read-tree", self.commit, index=index)
            _git(self.root, "checkout-index", "-f", "-z", "--stdin", into, given="\0".join([*files, ""]), index=index)
        for _, _, commit, name in (entry for entry in entries if entry[0] == SUBMODULE):
            if (self.root / name / ".git").exists():
                _Tree(self.root / name, commit, self.folder / name).write(self.root / name)
        for name in (name for name in files if (self.folder / name).is_symlink()):
            self.link(self.folder / name, (self.root / name).parent / (self.folder / name).readlink())
        return place

    def link(self, link: Path, path: Path) -> Path:
        """Points a link at the commit's version of a path or, with a gap, at the working tree's."""
        place = self.write(path)
        if path.exists() and not (place.exists() and place.is_relative_to(self.folder)):
            self.gaps.append(f"git does not have {path.name}, so both sides read it as it is now.")
            place = path
        link.parent.mkdir(parents=True, exist_ok=True)
        rmtree(link) if link.is_dir() and not link.is_symlink() else link.unlink(missing_ok=True)
        link.symlink_to(place)
        return place

    def write_code(self, directory: Path) -> None:
        """Writes the folders that a dbt project names outside its own."""
        settings = _mapping(self.write(directory) / "dbt_project.yml")
        for name in (name for name in settings if str(name).endswith("-paths") and isinstance(settings[name], list)):
            for path in settings[name]:
                if not self.write(directory / str(path)).is_relative_to(self.folder) or Path(path).is_absolute():
                    raise UsageError(f"dbt_project.yml names {path}, of which git has no earlier version. {NO_REF}")


def _install_packages(tree: _Tree, project: ParsedProject, directory: Path, ref: str) -> None:
    """Links local packages as the commit has them, and the others as they are installed, if they are the same."""
    name = _mapping(directory / "dbt_project.yml").get("packages-install-path") or "dbt_packages"
    installed, waiting, seen = directory / name, [project.dir], set()
    if not installed.resolve().is_relative_to(tree.folder.resolve()):
        if _packages(directory):
            tree.gaps.append(f"The packages in {name} are outside git, so both sides read them as they are now.")
        return
    is_same = _fetched(directory) == _fetched(project.dir)
    for folder in waiting:
        for path in (folder / str(one["local"]) for one in _packages(tree.write(folder)) if "local" in one):
            if (path := Path(os.path.normpath(path))) not in seen:
                seen.add(path)
                named = _mapping(tree.write(path) / "dbt_project.yml") or _mapping(path / "dbt_project.yml")
                is_same &= _fetched(tree.link(installed / Path(named.get("name", path.name)).name, path)) == _fetched(
                    path
                )
                waiting.append(path)
    if not is_same:
        arguments = ["deps", "--project-dir", str(directory), "--profiles-dir", project.profile.folder]
        if not (dbt := Program(PROGRAM, arguments, directory, project.environment).run()).succeeded:
            raise BreadcrumbsError(f"{ref} has other packages, which `dbt deps` could not install:\n{dbt.printed}")
        return
    # A link there is a local package, which the commit may not have.
    for package in (project.dir / name).glob("*") if any(map(_fetched, (directory, *seen))) else ():
        if not (package.is_symlink() or (installed / package.name).exists()):
            installed.mkdir(exist_ok=True)
            (installed / package.name).symlink_to(package)


def _packages(directory: Path, files: tuple[str, ...] = ("packages.yml", "dependencies.yml")) -> list[dict[str, Any]]:
    return [one for name in files for one in _mapping(directory / name).get("packages") or () if isinstance(one, dict)]


def _fetched(directory: Path) -> list[dict[str, Any]]:
    """Lists the packages that `dbt deps` would download, as declared and as locked."""
    return [one for one in (*_packages(directory), *_packages(directory, ("package-lock.yml",))) if "local" not in one]


def _profile_gaps(tree: _Tree, project: ParsedProject) -> list[str]:
    def settings(file: Path) -> list[object]:
        target = _mapping(file).get(project.profile.name, {}).get("outputs", {}).get(project.target)
        return [target.get(name) for name in ENGINE_SETTINGS] if isinstance(target, dict) else []

    now = Path(project.profile.folder, "profiles.yml")
    is_other = (then := settings(tree.write(now))) and then != settings(now)
    return ["The target's settings in profiles.yml changed. Both sides ran with today's."] if is_other else []


def _mapping(path: Path) -> dict[str, Any]:
    found = read_yaml(path) if path.is_file() else None
    return found if isinstance(found, dict) else {}
