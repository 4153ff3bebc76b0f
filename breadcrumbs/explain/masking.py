"""Keeps personal values out of the places that masking cells does not reach: errors, SQL and the names of columns."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from breadcrumbs.errors import EngineError, UsageError
from breadcrumbs.explain.state import State
from breadcrumbs.ledger.builds import Record

UNMASKABLE = "Personal values cannot be masked here"


class PredicateFailed(UsageError):
    """A `--where` failed on a stored row. The engine's message may quote that row's values."""

    def __init__(self, table: str, error: EngineError) -> None:
        super().__init__(f"--where cannot be run on {table}: {str(error).splitlines()[0]}")
        self.table = table


@contextmanager
def masked_errors(mask_pii: bool) -> Iterator[None]:
    try:
        yield
    except PredicateFailed as error:
        if not mask_pii:
            raise
        said = "it fails on a stored value, as when text is compared with a number"
        raise UsageError(f"--where cannot be run on {error.table}: {said}.") from None


def refuse_unmaskable(state: State, records: Iterable[Record]) -> None:
    """Raises UsageError if personal values may be in the SQL of one of the models, or in the names of its columns."""
    for record in records:
        if why := why_unmaskable(state, record):
            raise UsageError(f"{UNMASKABLE}: {why}.")


def why_unmaskable(state: State, record: Record) -> str | None:
    builds = state.builds
    if builds.pivots_on_pii(record, state.warehouse.first_column):
        return f"a pivot in {record.name} may name its columns after them"
    copied = (read for read in builds.inputs(record.but(inputs=record.jinja_reads)) if builds.pii(read))
    return next((f"the Jinja of {record.name} may have copied some from {read.name}" for read in copied), None)
