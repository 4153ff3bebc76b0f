"""Defines the errors that a user is meant to read. Anything else that is raised is a bug, and keeps its traceback."""

import errno
import os

DISK_ADVICE = "Is the disk full, the folder read-only, or the size of files limited?"
DISK_REFUSALS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)


def refusal_of_disk(printed: str) -> str | None:
    """Finds, in an error's text, the line in which the system refuses a file."""
    reasons = tuple(map(os.strerror, DISK_REFUSALS))
    return next((line.strip() for line in printed.splitlines() if any(reason in line for reason in reasons)), None)


class BreadcrumbsError(Exception):
    """Something the user can mend. The message says what and how."""

    exit_code = 1


class UsageError(BreadcrumbsError):
    """A wrong argument or setting."""

    exit_code = 2


class EngineError(BreadcrumbsError):
    """The warehouse refused a statement."""


class BusyError(BreadcrumbsError):
    """Another program has the warehouse, and the caller would not wait longer."""


class ReplacedError(BusyError):
    """A table or view was replaced under a reader, which may start over."""


class Rebuilt(BreadcrumbsError):
    """The tables are no longer those in which a cell was chosen, or of which a question was answered."""


class UnsoundError(BreadcrumbsError):
    """A model's capsules fail a check, or its table was altered."""
