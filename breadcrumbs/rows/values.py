"""Holds values as the engine prints them, so that they can be given back to it exactly."""

import math
import re
from dataclasses import dataclass
from decimal import Decimal

from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.sameness import FLOAT, INTEGER, SIMPLE
from breadcrumbs.sql.steps import Expr, spelling, sql
from breadcrumbs.sql.steps.tree import Part


@dataclass(frozen=True)
class Value:
    """One value as the engine prints it, with its type."""

    text: str | None
    type: str

    @property
    def python(self) -> object:
        if self.text is None:
            return None
        if INTEGER.fullmatch(self.type):
            return int(self.text)
        if FLOAT.fullmatch(self.type):
            return float(self.text)
        if re.fullmatch(r"decimal\(.*\)|numeric", self.type.lower()):
            return Decimal(self.text)
        return self.text == "true" if self.type.lower() == "boolean" else self.text

    @property
    def shown(self) -> str:
        """The value as it is written in an equation."""
        return "null" if self.text is None else repr(self.text) if isinstance(self.python, str) else self.text

    def constant(self, dialect: str) -> Expr:
        if self.text is None:
            return sql("null")
        return sql("cast({} as {})", spelling.text(dialect, self.text), self.type)

    def test(self, dialect: str, subject: Part) -> Expr:
        """Writes a test that the subject has this value: with a plain `=` if it can, which engines push down."""
        if self.text is None:
            return sql("({}) is null", subject)
        if SIMPLE.fullmatch(self.type) or FLOAT.fullmatch(self.type):
            return sql("({}) = {}", subject, self.constant(dialect))
        if dialect_named(dialect).has_portable_types and not re.match("JSON|UNION|VARIANT", self.type):
            return sql("({}) is not distinct from {}", subject, self.constant(dialect))
        return sql("{} = {}", spelling.spell(dialect, "text", subject), spelling.text(dialect, self.text))

    def agrees(self, other: "Value") -> bool:
        """Says whether two values are equal, but for the last digits in which floating-point sums differ."""
        ours, theirs = self.python, other.python
        if isinstance(ours, float | int | Decimal) and isinstance(theirs, float | int | Decimal):
            inexact = isinstance(ours, float) or isinstance(theirs, float)
            return ours == theirs or self.text == other.text or (inexact and math.isclose(ours, theirs, abs_tol=1e-9))
        return self.text == other.text
