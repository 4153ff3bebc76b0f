"""Lists the gaps that come from the models behind a cell, whichever of their rows it leads to."""

from collections.abc import Iterator

from breadcrumbs.rows.gaps import WHOLE, Gap
from breadcrumbs.rows.recorded.integrity import Integrity
from breadcrumbs.state.catalog.builds import Builds, builds_behind
from breadcrumbs.state.ledger.builds import Record

BEYOND_SQL = ("its Jinja", "its hook", "its Python", "its materialization")


def path_gaps(builds: Builds, record: Record, integrity: Integrity) -> Iterator[Gap]:
    """Names what each model read beyond its SQL, and each table that no longer holds what was built."""
    for one in builds_behind(builds, record):
        yield from beyond_sql(builds, one)
        yield from integrity.gaps([one])


def beyond_sql(builds: Builds, one: Record) -> Iterator[Gap]:
    """Names what a model read otherwise than through its SQL."""
    readers = {"its Jinja": one.jinja_reads, "its hooks, Python or materialization": one.other_reads}
    for reader, keys in readers.items():
        if keys:
            names = ", ".join(builds.records[key].name if key in builds.records else key for key in keys)
            yield Gap(one.name, WHOLE, f"{reader} read {names}, whose cells cannot be cited")
    for reason in (one.volatile, one.jinja_volatile):
        if reason and reason.startswith(BEYOND_SQL):
            yield Gap(one.name, WHOLE, reason)
