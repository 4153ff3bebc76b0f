"""Defines the errors that a user is meant to read. Anything else that is raised is a bug, and keeps its traceback."""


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


class UnsoundError(BreadcrumbsError):
    """A model's capsules fail a check, or its table was altered."""
