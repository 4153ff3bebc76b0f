"""Chooses how a column's text is read: as a program writes it, as the contract states, or as the file shows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from breadcrumbs.deliveries.values import dates, numbers
from breadcrumbs.deliveries.values.dates import Count, Spelling
from breadcrumbs.deliveries.values.numbers import matches, trimmed
from breadcrumbs.engines import Row, Warehouse
from breadcrumbs.state.history.contract import Contract, DeclaredColumn
from breadcrumbs.state.history.store import count_of, listed

TRUE, FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")
TEMPORAL = ("date", "timestamp")


@dataclass(frozen=True)
class Style:
    """What is known of a column beyond the plain spelling."""

    mark: str | None = None
    dates: tuple[Spelling | Count, ...] = ()


Styles = Mapping[str, Style]  # by slot


def is_number(field: DeclaredColumn) -> bool:
    return field.type not in ("varchar", "boolean", *TEMPORAL)


def stated_styles(contract: Contract) -> dict[str, Style]:
    terms, styles = contract.terms, {}
    for field in contract.columns:
        format_ = field.format or (terms.timestamp_format if field.type == "timestamp" else None) or terms.date_format
        if field.type in TEMPORAL and format_:
            styles[field.slot] = Style(dates=(dates.stated(format_), dates.ISO))
        elif is_number(field) and terms.decimal_mark:
            styles[field.slot] = Style(terms.decimal_mark)
    return styles


def open_to_evidence(contract: Contract) -> list[DeclaredColumn]:
    stated = stated_styles(contract)
    return [
        field for field in contract.columns if field.type not in ("varchar", "boolean") and field.slot not in stated
    ]


def null_words(field: DeclaredColumn, contract: Contract) -> list[str]:
    """Lists the texts that stand for no value."""
    words = contract.terms.null_values
    return list(words) if field.type == "varchar" else sorted({"", "NULL", "null", "\\N", *words})


def present(text: str, field: DeclaredColumn, contract: Contract) -> str:
    """Gives SQL for the text, or NULL where it stands for no value."""
    words, nothing = contract.terms.null_values, listed(null_words(field, contract))
    if field.type == "varchar":
        return f"case when {text} not in ({nothing}) then {text} end" if words else text
    numeric = "" if words else f"when {text} >= '-' and {text} < ':' then {text} "  # the usual case, at less cost
    given = f"case {numeric}when trim({text}) not in ({nothing}) then {text} end"
    return numbers.ascii_digits(given) if contract.terms.normalize_digits else given


def value(text: str, field: DeclaredColumn, style: Style | None) -> str:
    """Gives SQL for a text's value, which is NULL unless the text is exactly one of the column's type."""
    if field.type == "varchar":
        return text
    if field.type == "boolean":
        word = f"lower(trim({text}))"
        return f"case when {word} in ({listed(TRUE)}) then true when {word} in ({listed(FALSE)}) then false end"
    if field.type in TEMPORAL:
        return dates.any_date(text, field.type, style.dates) if style else dates.plain_date(text, field.type)
    if style and style.mark == ",":
        return numbers.any_number(text, field.type, ",")
    plain = numbers.plain_number(text, field.type)
    return f"coalesce({plain}, {numbers.any_number(text, field.type, style.mark)})" if style else plain


def shown_styles(
    warehouse: Warehouse, contract: Contract, texts: str, troubled: Collection[str] | None = None
) -> dict[str, Style]:
    """Finds the styles that the file itself proves. `texts` has each column's `x_<slot>` and its plain value.

    `troubled` holds the slots with a text that is not plain, if they are known. The others need less looking at.
    """
    fields = open_to_evidence(contract)
    doubted = [field for field in fields if troubled is None or field.slot in troubled]
    witnesses = [f for f in fields if is_number(f) and f not in doubted] if any(map(is_number, doubted)) else []
    tests = {f"{field.slot}_{name}": test for field in doubted for name, test in _evidence(field).items()}
    tests |= {f"{f.slot}_a": matches(f"x_{f.slot}", r".*\.(\d\d?|\d{4,})|[+-]?(0?|\d{4,})\.\d+") for f in witnesses}
    counts = ", ".join(f"{count_of(test)} as {name}" for name, test in tests.items())
    [seen] = warehouse.query(f"select {counts} from {texts} as texts where shape is null")
    styles = {}
    for field in (*doubted, *witnesses):
        alike = [other for other in fields if is_number(other) == is_number(field)]
        side = _proven_side(seen, [field]) or _proven_side(seen, alike)
        unread = seen.get(f"{field.slot}_unread")
        if is_number(field) and (unread or side == "b"):
            styles[field.slot] = Style({"a": ".", "b": ","}.get(side))
        elif not is_number(field):
            used = [one for n, one in enumerate(dates.UNAMBIGUOUS) if seen[f"{field.slot}_s{n}"]]
            used += [dates.DAY_FIRST if side == "a" else dates.MONTH_FIRST] if unread and side in ("a", "b") else []
            if used:
                styles[field.slot] = Style(dates=tuple(dict.fromkeys([*used, dates.ISO])))
    return styles


def _evidence(field: DeclaredColumn) -> dict[str, str]:
    """Gives tests for texts that fit only convention `a` (a decimal point; day first), only `b`, or another one."""
    text, unread = trimmed(f"x_{field.slot}"), f"{field.slot} is null and x_{field.slot} is not null"
    if is_number(field):
        point, comma = (matches(text, numbers.shape(mark)) for mark in ".,")
        marked = f"(contains(x_{field.slot}, '.') or {unread})"
        return {
            "a": f"{marked} and {point} and not {comma}",
            "b": f"{unread} and {comma} and not {point}",
            "unread": f"{unread} and ({point} or {comma})",
        }
    high, low = r"(1[3-9]|2\d|3[01])", "(0?[1-9]|1[0-2])"
    return {
        "a": f"{unread} and " + matches(text, rf"{high}[/-]{low}[/-]\d{{4}}.*"),
        "b": f"{unread} and " + matches(text, rf"{low}[/-]{high}[/-]\d{{4}}.*"),
        "unread": f"{unread} and {matches(text, dates.DAY_FIRST.pattern)}",
        **{f"s{n}": f"{unread} and {matches(text, one.pattern)}" for n, one in enumerate(dates.UNAMBIGUOUS)},
    }


def _proven_side(seen: Row, fields: list[DeclaredColumn]) -> str:
    """Gives `a` or `b` where values fit only that convention, `ab` where they conflict, and '' where all fit both."""
    return "".join(side for side in "ab" if any(seen.get(f"{field.slot}_{side}") for field in fields))
