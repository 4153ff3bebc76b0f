"""Names a writer's turn, and tells the other connections of a build whose turn they write in."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from filelock import Timeout

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.sql.text import Relation
from breadcrumbs.util.digests import digest
from breadcrumbs.util.files import write_whole

LOST = "This writer lost its turn to another, and committed nothing. Run again."


@dataclass(frozen=True)
class Lease:
    """A writer's turn, recorded as a view in the warehouse."""

    view: Relation
    holder: str  # where it runs, a space, and a number of its own

    @property
    def beat(self) -> Relation:
        return Relation(self.view.schema, f"beat_{digest(self.holder)}")

    @property
    def token(self) -> str:
        """Names a column that the view has only for this holder."""
        return f"lease_still_held_by_{digest(self.holder)}"


@contextmanager
def announced(project: ProjectConfig, lease: Lease) -> Iterator[None]:
    """Tells the build's other connections of its lease, dbt's too."""
    write_whole(path := project.work_dir / "build.lease", lease.holder)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def announced_holder(project: ProjectConfig) -> str | None:
    """Names the folder's last build, unless that has ended in good order."""
    with suppress(FileNotFoundError):
        return (project.work_dir / "build.lease").read_text(encoding="utf-8")
    return None


def build_lease(project: ProjectConfig, ledger_schema: str) -> Lease | None:
    """Gives the lease of the build that is under way in this folder, if one is."""
    if holder := announced_holder(project):
        try:
            project.lock("build").acquire(timeout=0).lock.release()  # a killed build left the file
        except Timeout:
            return Lease(Relation(ledger_schema, build_lock(project.target)), holder)
    return None


def build_lock(target: str) -> str:
    return f"build_lock_{digest(target)}"
