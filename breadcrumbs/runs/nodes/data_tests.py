"""Runs dbt's data tests without dbt, on as few rows as give the same verdict."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from breadcrumbs.engines import Native
from breadcrumbs.errors import EngineError
from breadcrumbs.runs.nodes.patch import ALWAYS_CHEAP, MAX_SHARE, among
from breadcrumbs.runs.session import Session
from breadcrumbs.runs.verdicts import is_untested
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.ledger.builds import Record, key_of

MAY_SEE_CAPSULES = re.compile(r"(?<!count\()\*|\bnatural\b|\bcolumns\s*\(", re.IGNORECASE)
WORTH_NARROWING = 100_000  # rows; fewer are read faster than a test is parsed
ON_EVERY_ROW = "Passed on every row."


def without_capsules(sql: str, builds: Builds, macros: Collection[str]) -> str:
    """Rewrites a test so that it sees no capsule in a whole row. `macros` are the ids of those that wrote its SQL.

    Only of dbt's own tests does the text tell: other SQL can take a whole row by a table's alias, or by a bare `from`.
    """
    is_stock = any(name.startswith("macro.dbt.test_") for name in macros)
    if is_stock and not MAY_SEE_CAPSULES.search(sql):
        return sql
    from breadcrumbs.sql.steps import parse, plain_sql

    return plain_sql(parse(sql, builds.dialect, builds.table))


class DataTests:
    """Make it before the run changes any model, so that it knows which rows had passed."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self.refused: set[str] = set()  # the ids of the tests that could not be run
        tested = (node for node in session.manifest.built if not is_untested(session, node))
        self._passed = {record.key: record for record in map(session.record, tested) if record and record.finished}

    def passes(self, test: Mapping[str, Any], sql: str) -> str | None:
        """Says how it was shown to find no row. Returns None if it finds one, or cannot be run."""
        try:
            with self.session.warehouse.scratch_space():
                condition, how = self._narrowed(test, sql)
                plain = without_capsules(sql, self.session.builds, test["depends_on"].get("macros", ()))
                query = f"select count(*) as n from (\n{plain}\n) as t"
                found = condition != "false" and self.session.warehouse.run(f"{query} where {condition}")[0]["n"]
        except EngineError:
            self.refused.add(test["unique_id"])
            return None
        return None if found else how

    def _narrowed(self, test: Mapping[str, Any], sql: str) -> tuple[str, str]:
        """Gives a condition for the rows that the changes reach, and its wording. The others passed before."""
        session, warehouse = self.session, self.session.warehouse
        keys = tuple(key_of(session.relation(node)) for node in session.manifest.stored(test["depends_on"]["nodes"]))
        before = [self._passed[key] for key in keys if key in self._passed and not self._passed[key].is_view]
        rows = sum(record.row_count or 0 for record in before)
        has_warned = any(test["unique_id"] in record.tests.counts for record in before)
        if len(before) < len(keys) or rows < WORTH_NARROWING or has_warned:
            return "true", ON_EVERY_ROW
        basis = {record.key: record.generation for record in before}
        query = Record(test["name"], "test", Relation("", test["name"]), "view", sql=sql, inputs=keys, basis=basis)
        if session.builds.query(query).volatile:
            return "true", ON_EVERY_ROW
        decision = session.decider.affected_part(query)
        if decision.action == "skipped":
            return "false", "Passed before, and nothing that it reads has changed."
        most = max(ALWAYS_CHEAP, int(MAX_SHARE * rows))
        if decision.action == "patched":
            part = warehouse.scratch(Native(f"select * from ({decision.parts_sql}) as parts limit {most + 1}"))
            if (found := warehouse.patching.survey(part, decision.part)).count <= most:
                condition = warehouse.translate(among(warehouse, decision.part, part, found))
                return condition, "Passed before, and now on the rows that changed."
        return "true", ON_EVERY_ROW
