"""Keeps a connection's answers about the catalog and the ledger, until a statement that it sends may change them.

It is on only while the connection has the build's turn and runs none of the user's statements but queries, or while
nobody can write. What loaders on other machines add is seen once the connection takes the writer's turn.
"""

import re
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Answer = TypeVar("Answer")
TABLES, VIEWS = "the tables", "the views"  # any other subject is the name of a table of the ledger
# A statement that begins otherwise may change anything.
CHANGES_NOTHING = re.compile(r"\s*(select|from|describe|show|set|reset|begin|commit|analyze)\b", re.IGNORECASE)
CHANGES_ROWS = re.compile(r"\s*(insert|update|delete|merge|copy|with|create schema)\b", re.IGNORECASE)


class Memory:
    """The answers of one connection, by subject and question."""

    def __init__(self) -> None:
        self.is_on = False
        self.schemas: Collection[str] = ()  # those that will be asked about, for an engine that can list them at once
        self._answers: dict[str, dict[Hashable, Any]] = {}
        self._spared: Collection[str] | None = None

    def recall(self, subject: str, question: Hashable, ask: Callable[[], Answer]) -> Answer:
        """Gives the answer that is kept, or asks. The caller must not change it."""
        if not self.is_on:
            return ask()
        if question not in self._answers.get(subject, ()):
            answer = ask()
            self._answers.setdefault(subject, {})[question] = answer
        return self._answers[subject][question]

    def note(self, native_sql: str) -> None:
        """Forgets what a statement that is about to be sent may change."""
        if not self._answers or CHANGES_NOTHING.match(native_sql):
            return
        spared = (TABLES, VIEWS) if CHANGES_ROWS.match(native_sql) else self._spared
        for subject in list(self._answers):
            if spared is None or (subject not in spared if subject in (TABLES, VIEWS) else subject in native_sql):
                del self._answers[subject]

    @contextmanager
    def sparing(self, *subjects: str) -> Iterator[None]:
        """Goes around statements that are known to change none of these, and no table that they do not name."""
        outer, self._spared = self._spared, subjects
        try:
            yield
        finally:
            self._spared = outer

    def forget(self) -> None:
        self._answers.clear()

    def forget_ledger(self, schema: str) -> None:
        """Forgets what another writer of history may have changed. A listing's question holds its schemas."""
        listings = {asked: names for asked, names in self._answers.get(TABLES, {}).items() if schema not in str(asked)}
        self._answers = {TABLES: listings, VIEWS: self._answers.get(VIEWS, {})}
