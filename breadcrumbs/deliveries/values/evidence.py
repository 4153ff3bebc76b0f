"""Chooses each column's style: from what its file proves, and else from what the dataset's deliveries have proved."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from breadcrumbs.deliveries.reading import COMMA, DAY_FIRST, EITHER, MARKS, MONTH_FIRST, ORDERS, POINT, Habits, Reading
from breadcrumbs.deliveries.values import amounts, dates, numbers
from breadcrumbs.deliveries.values.numbers import matches, trimmed
from breadcrumbs.deliveries.values.spellings import Style, is_number, stated_styles
from breadcrumbs.engines import Warehouse
from breadcrumbs.state.history.contract import Contract, DeclaredColumn
from breadcrumbs.state.history.store import count_of
from breadcrumbs.state.history.types import digits

AT_ONCE = 120  # columns in one query, which an engine limits
Seen = Mapping[str, Any]  # by `<slot>_<test>`: how many texts met a test of `_tests`, or what was found in them


@dataclass
class Spelt:
    """The styles that a delivery is read in, and what is to be remembered and said of them."""

    styles: dict[str, Style]
    reading: Reading = field(default_factory=Reading)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    undecided: set[tuple[str, ...]] = field(default_factory=set)  # pairs of sides, where one had to be known


def open_to_evidence(contract: Contract) -> list[DeclaredColumn]:
    """Lists the columns of which a file may show more than the contract states."""
    stated = stated_styles(contract)
    return [f for f in contract.columns if is_number(f) or (f.type in ("date", "timestamp") and f.slot not in stated)]


def look(
    warehouse: Warehouse, contract: Contract, typed: Callable[[], str], slots: Collection[str], *, is_literal: bool
) -> Seen:
    """Tests the texts of some columns. `typed` has each `x_<slot>`, and its value in the stated or the plain style."""
    fields, seen = [field for field in open_to_evidence(contract) if field.slot in slots], dict[str, Any]()
    for start in range(0, len(fields), AT_ONCE):
        seen |= _look(warehouse, contract, typed(), fields[start : start + AT_ONCE], is_literal=is_literal)
    return seen


def _look(
    warehouse: Warehouse, contract: Contract, typed: str, fields: list[DeclaredColumn], *, is_literal: bool
) -> Seen:
    texts, items = [], dict[str, str]()
    for one in fields:
        text, slot = f"x_{one.slot}", one.slot
        items |= {f"{slot}_{name}": count_of(test) for name, test in _tests(one).items()}
        if is_number(one) and not is_literal:
            texts.append(f"case when {slot} is null then {amounts.bare(text, contract.terms.negative)} else {text} end")
            is_amount = f"{slot} is null and y_{slot} <> {trimmed(text)} and ({_fits(slot, '.')} or {_fits(slot, ',')})"
            currency = f"case when {is_amount} then {amounts.currency_of(text)} end"
            items |= {f"{slot}_amount": count_of(is_amount), f"{slot}_lo": f"min({currency})"}
            items[f"{slot}_hi"] = f"max({currency})"
        else:
            texts.append(text)
    tidy = ", ".join(f"{trimmed(text)} as y_{one.slot}" for one, text in zip(fields, texts, strict=True))
    [seen] = warehouse.query(
        f"select {', '.join(f'{sql} as {name}' for name, sql in items.items())} "
        f"from (select *, {tidy} from {typed} as typed where shape is null) as texts"
    )
    return seen


def _fits(slot: str, mark: str) -> str:
    return matches(f"y_{slot}", numbers.shape(mark))


def _tests(column: DeclaredColumn) -> dict[str, str]:
    """Gives tests for texts that fit only side `a` (a decimal point; day first), only `b`, or `both`."""
    text, unread = f"y_{column.slot}", f"{column.slot} is null and x_{column.slot} is not null"
    if is_number(column):
        point, comma = (_fits(column.slot, mark) for mark in ".,")
        marked = f"(contains({text}, '.') or {unread})"
        return {
            "a": f"{marked} and {point} and not {comma}",
            "b": f"{unread} and {comma} and not {point}",
            "both": f"{marked} and {matches(text, numbers.IN_DOUBT)}",
            "point": f"contains({text}, '.')",
            "unread": f"{unread} and ({point} or {comma})",
        }
    high, low = r"(1[3-9]|2\d|3[01])", "(0?[1-9]|1[0-2])"
    return {
        "a": f"{unread} and " + matches(text, rf"{high}[/-]{low}[/-]\d{{4}}.*"),
        "b": f"{unread} and " + matches(text, rf"{low}[/-]{high}[/-]\d{{4}}.*"),
        "both": f"{unread} and " + matches(text, rf"{low}[/-]{low}[/-]\d{{4}}.*"),
        "unread": f"{unread} and {matches(text, dates.DAY_FIRST.pattern)}",
        **{f"s{n}": f"{unread} and {matches(text, one.pattern)}" for n, one in enumerate(dates.UNAMBIGUOUS)},
    }


class Evidence:
    """What a delivery's texts show of how they are spelt."""

    def __init__(self, contract: Contract, seen: Seen, fractions: Collection[str], texts: Collection[str]) -> None:
        """`fractions` are the slots in which a format with types had a decimal, and `texts` those that have text."""
        self.contract, self.seen, self.fractions, self.texts = contract, seen, fractions, texts
        self.stated = stated_styles(contract)
        self.fields = open_to_evidence(contract)

    def spelt(self, habits: Habits) -> Spelt:
        """Chooses the styles of a delivery that has just come."""
        alone = self._choose(Habits())
        if doubts := habits.contradictions(alone.reading):
            return replace(alone, reading=replace(alone.reading, is_contrary=True), doubts=doubts)
        return self._choose(habits)

    def spelt_as(self, reading: Reading) -> Spelt:
        """Gives the styles that a delivery was loaded in. What proved them may be erased, or not asked for."""
        spelt = Spelt(dict(self.stated), reading)
        for one in self.fields:
            names = [name.lower() for name in (one.name, *([one.formerly.name] if one.formerly else []))]
            own = self._proved([one]) or self._proved(self._alike(one))
            side = next((reading.sides[name] for name in names if name in reading.sides), None)
            side = side or (own.pop() if len(own) == 1 else None)
            self._set(spelt, one, side, is_literal=reading.is_literal)
        return spelt

    def _saw(self, one: DeclaredColumn, test: str) -> Any:
        return self.seen.get(f"{one.slot}_{test}")

    def _alike(self, one: DeclaredColumn) -> list[DeclaredColumn]:
        return [other for other in self.fields if is_number(other) == is_number(one)]

    def _proved(self, fields: list[DeclaredColumn]) -> set[str]:
        """Gives the sides that the columns' texts prove. A point that a reader wrote proves nothing of the sender."""
        return {
            side
            for one in fields
            for test, side in zip("ab", MARKS if is_number(one) else ORDERS, strict=True)
            if self._saw(one, test) and one.slot not in self.stated and one.slot not in self.fractions
        }

    def _choose(self, habits: Habits) -> Spelt:
        spelt = Spelt(dict(self.stated))
        in_file = {kind: self._proved([f for f in self.fields if is_number(f) == kind]) for kind in (True, False)}
        for one in self.fields:
            name, side = one.name.lower(), None
            if one.slot not in self.stated and (one.slot in self.texts or one.slot not in self.fractions):
                side = self._side(spelt, one, in_file[is_number(one)], habits)
            if side and (self._saw(one, "both") or side in self._proved([one])) and one.slot not in self.fractions:
                spelt.reading.sides[name] = side
            elif side and side != POINT and one.slot in self.fractions:
                spelt.reading.sides[name] = EITHER
            if self._saw(one, "lo") and not self.contract.terms.mixed_currencies:
                is_one = self._saw(one, "lo") == self._saw(one, "hi")
                spelt.reading.currencies[name] = self._saw(one, "lo") if is_one else EITHER
            self._set(spelt, one, side)
        if assumed := ", ".join(spelt.reading.assumed):
            spelt.notes.append(f"read with a decimal point, which nothing proves; `decimal_mark` settles it: {assumed}")
        return spelt

    def _side(self, spelt: Spelt, one: DeclaredColumn, in_file: set[str], habits: Habits) -> str | None:
        name, pair, own = one.name.lower(), MARKS if is_number(one) else ORDERS, self._proved([one])
        before, known = habits.proved(pair, name), habits.proved(pair)
        if len(own) == 2 and len(usual := before or known) == 1 and not self._saw(one, "both"):
            return next(iter(usual))  # the others are strays, and go to quarantine
        sides = own or (in_file if in_file <= before.keys() else in_file | before.keys()) if in_file else set(known)
        if len(sides) != 1:
            holds_three = one.type == "double" or (digits(one.type) or (0, 0))[1] >= 3
            if not sides and self._saw(one, "both") and one.slot not in self.fractions:
                spelt.undecided.add(pair)
                spelt.reading.assumed.extend([name] if holds_three and self._saw(one, "point") else [])
            return EITHER if sides else None
        [side] = sides
        if not in_file and self._saw(one, "both"):
            spelt.notes.append(f"{one.name} is read with the {side}, as {known[side]} is")
        return side

    def _set(self, spelt: Spelt, one: DeclaredColumn, side: str | None, *, is_literal: bool = False) -> None:
        if not is_number(one):
            used = [form for n, form in enumerate(dates.UNAMBIGUOUS) if self._saw(one, f"s{n}")]
            order = {DAY_FIRST: dates.DAY_FIRST, MONTH_FIRST: dates.MONTH_FIRST}.get(side or "")
            if used := [*used, *([order] if order and self._saw(one, "unread") else [])]:
                spelt.styles[one.slot] = Style(dates=tuple(dict.fromkeys([*used, dates.ISO])))
            return
        stated = self.stated.get(one.slot)
        mark, is_torn = stated.mark if stated else {POINT: ".", COMMA: ","}.get(side or ""), side == EITHER
        if one.slot in self.fractions and not is_literal and (mark == "," or one.slot not in self.texts):
            mark, is_torn = (None, True) if one.slot in self.texts else (".", False)
        is_mixed = self._saw(one, "lo") != self._saw(one, "hi") and not self.contract.terms.mixed_currencies
        is_mixed = is_mixed or spelt.reading.currencies.get(one.name.lower()) == EITHER
        is_amount = bool(self._saw(one, "amount")) and not is_mixed
        if stated or self._saw(one, "unread") or (self._saw(one, "both") and (mark == "," or is_torn)):
            spelt.styles[one.slot] = Style(mark, is_amount=is_amount, is_torn=is_torn)
