"""Collects a delivery's trailers, and what checking the records against them showed."""

from dataclasses import dataclass, field
from decimal import Decimal

from breadcrumbs.state.history.contract import DeclaredColumn

RECORDS = "(records)"  # names the count among the totals
SETTING = "describe the sender's trailer in `trailer`, or set `trailer: false` if every row is a record, and `reload`"


@dataclass
class Trailers:
    """The rows of a delivery that are not records, or may not be."""

    lines: dict[str, list[int]] = field(default_factory=dict)  # by file
    doubted: dict[str, list[int]] = field(default_factory=dict)
    closes: bool = False  # one of the `lines` ends its file or totals it, which a subtotal or a rule does not
    checked: dict[str, set[str]] = field(default_factory=dict)  # by file: what was found to agree for all of it
    control: dict[str, Decimal] = field(default_factory=dict)  # those figures, for all files together
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # reasons to hold the delivery
    missing: str = ""  # another, unless a control file vouches for it
    wrong_counts: list[str] = field(default_factory=list)
    wrong_totals: list[str] = field(default_factory=list)

    def add(self, file: str, line: int, agreed: list[str], *, is_closing: bool = True) -> None:
        self.closes |= is_closing
        self.lines.setdefault(file, []).append(line)
        names = " and ".join("the count" if name == RECORDS else f"the total of {name}" for name in agreed)
        checked = f"the records agree with {names}" if agreed else "nothing was checked against it"
        self.notes.append(f"line {line} of {file} is a trailer or a total row, and not a record; {checked}")

    def vouch(self, file: str, name: str, value: Decimal | int) -> None:
        """Notes that a figure agrees with all the records of a file."""
        if name not in self.checked.setdefault(file, set()):
            self.checked[file].add(name)
            self.control[name] = self.control.get(name, 0) + Decimal(value)


def wrong_count(count: int, stated: object, where: str) -> str:
    return f"it has {count:,} records where {where} says {stated}; it may be cut short"


def wrong_total(column: DeclaredColumn, total: Decimal, stated: object, where: str) -> str:
    if column.pii or column.type == "varchar":
        return f"{column.name} does not add up to what {where} says"
    return f"{column.name} adds up to {total:f} where {where} says {stated}"
