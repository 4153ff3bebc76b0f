"""Says where each declared column is stored. Stored columns are only ever added, so an old view stays true."""

import re
from collections.abc import Iterable
from typing import Any

from breadcrumbs.errors import UsageError
from breadcrumbs.sql.text import Column
from breadcrumbs.state.history.contract import Contract, DeclaredColumn
from breadcrumbs.state.history.types import INTEGER_DIGITS, widens


class Layout:
    """The contract's columns laid over those of the last load. A column that was widened has several homes."""

    def __init__(self, contract: Contract, recorded: dict[str, Any], binding: dict[str, Any]) -> None:
        """`recorded` is the latest layout. `binding` is the one last loaded under: a held file binds nobody."""
        self.contract = contract
        self.recorded, self.binding = recorded, binding
        self.homes = {field.name: self._recorded_homes(field) for field in contract.columns}
        if binding:
            self._refuse_another_meaning()

    def read(self, field: DeclaredColumn) -> str:
        homes = [
            home.name if home.type == field.type else f"cast({home.name} as {field.type})"
            for home in reversed(self.homes[field.name])
        ]
        if not homes:
            return f"cast(null as {field.type})"
        return homes[0] if len(homes) == 1 else f"coalesce({', '.join(homes)})"

    def home(self, field: DeclaredColumn) -> Column:
        return self.homes[field.name][-1]

    def first_home(self, field: DeclaredColumn) -> str:
        """Gives a name for the column that lasts as long as its history."""
        return self.homes[field.name][0].name

    def abandoned(self, earlier: Iterable[dict[str, Any]]) -> list[str]:
        """Lists the homes that declared columns had before they were dropped, and that are read no more."""
        then = {
            home
            for layout in earlier
            for field in self.contract.columns
            for home, _ in layout.get("columns", {}).get(_name_in(layout, field), [])
        }
        return sorted(then - {home.name for homes in self.homes.values() for home in homes})

    def grown(self) -> "Layout":
        """Gives this layout with a home for every declared column."""
        count, columns = self.recorded.get("count", 0), {}
        for field in self.contract.columns:
            homes = self.homes[field.name]
            if not homes or homes[-1].type != field.type:
                count += 1
                homes = [*homes, Column(f"{re.sub('[^a-z0-9]+', '_', field.name.lower())[:40]}_{count}", field.type)]
            columns[field.name.lower()] = [[_starts_with_letter(home.name), home.type] for home in homes]
        key = sorted(name.lower() for name in self.contract.key)
        recorded = {"key": key, "mode": self.contract.terms.mode, "columns": columns, "count": count, "repeats": True}
        recorded |= {"lineage": repr(self.contract.terms.lineage), "reading": self.contract.reading}
        return Layout(self.contract, recorded, self.binding)

    def _recorded_homes(self, field: DeclaredColumn) -> list[Column]:
        # An erased key is known again by its text, which only integers keep when they widen.
        may_widen = field.type in INTEGER_DIGITS or field.name not in self.contract.key
        for layout in (self.recorded, self.binding):
            homes = [Column(*home) for home in layout.get("columns", {}).get(_name_in(layout, field), [])]
            if homes and (homes[-1].type == field.type or (may_widen and widens(homes[-1].type, field.type))):
                return homes
        if homes:
            raise UsageError(
                f"{self.contract.dataset}.{field.name} has history as {homes[-1].type}, which {field.type} could "
                f"change. Widen the type, or declare a new column with meta `header: {field.name}`."
            )
        return []

    def _refuse_another_meaning(self) -> None:
        key, mode = self.binding["key"], self.binding["mode"]
        now = sorted(_name_in(self.binding, field) for field in self.contract.key_fields)
        if now != key or mode != self.contract.terms.mode:
            raise UsageError(
                f"The history of {self.contract.dataset} has the key ({', '.join(key)}) and the mode {mode}. "
                "Another key or mode is another dataset: give it a new name. For a renamed key, use `formerly`."
            )


def _name_in(layout: dict[str, Any], field: DeclaredColumn) -> str:
    name = field.name.lower()
    return field.formerly.name.lower() if field.formerly and name not in layout.get("columns", {}) else name


def _starts_with_letter(name: str) -> str:
    return name if name[0].isalpha() else f"c{name}"
