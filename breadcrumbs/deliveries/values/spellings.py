"""Writes the SQL that reads a column's text: as a program writes it, or in a style that is stated or shown."""

from collections.abc import Mapping
from dataclasses import dataclass

from breadcrumbs.deliveries.values import amounts, dates, numbers
from breadcrumbs.deliveries.values.dates import Count, Spelling
from breadcrumbs.deliveries.values.numbers import matches, trimmed
from breadcrumbs.state.history.contract import Contract, DeclaredColumn
from breadcrumbs.state.history.store import listed
from breadcrumbs.state.history.types import is_numeric

TRUE, FALSE = ("true", "t", "yes", "y", "1"), ("false", "f", "no", "n", "0")
TEMPORAL = ("date", "timestamp")


@dataclass(frozen=True)
class Style:
    """What is known of a column beyond the plain spelling."""

    mark: str | None = None
    dates: tuple[Spelling | Count, ...] = ()
    is_amount: bool = False  # some values have a currency, or another of accounting's habits
    is_torn: bool = False  # both marks have been seen, so a value that fits both is not read


Styles = Mapping[str, Style]  # by slot


def is_number(field: DeclaredColumn) -> bool:
    return is_numeric(field.type)


def stated_styles(contract: Contract) -> dict[str, Style]:
    terms, styles = contract.terms, {}
    for field in contract.columns:
        format_ = field.format or (terms.timestamp_format if field.type == "timestamp" else None) or terms.date_format
        if field.type in TEMPORAL and format_:
            styles[field.slot] = Style(dates=(dates.stated(format_), dates.ISO))
        elif is_number(field) and terms.decimal_mark:
            styles[field.slot] = Style(terms.decimal_mark)
    return styles


def null_words(field: DeclaredColumn, contract: Contract) -> list[str]:
    """Lists the texts that stand for no value."""
    words = (*contract.terms.null_values, *field.null_values)
    return list(words) if field.type == "varchar" else sorted({"", "NULL", "null", "\\N", *words})


def present(text: str, field: DeclaredColumn, contract: Contract, style: Style | None = None) -> str:
    """Gives SQL for the text that is to be read, or NULL where it stands for no value."""
    words, nothing = contract.terms.null_values or field.null_values, listed(null_words(field, contract))
    if field.type == "varchar":
        return f"case when {text} not in ({nothing}) then {text} end" if words else text
    numeric = "" if words else f"when {text} >= '-' and {text} < ':' then {text} "  # the usual case, at less cost
    given = f"case {numeric}when trim({text}) not in ({nothing}) then {text} end"
    given = numbers.ascii_digits(given) if contract.terms.normalize_digits else given
    return amounts.bare(given, contract.terms.negative) if style and style.is_amount else given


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
    read = f"coalesce({plain}, {numbers.any_number(text, field.type, style.mark)})" if style else plain
    return (
        f"case when not {matches(trimmed(text), numbers.IN_DOUBT)} then {read} end" if style and style.is_torn else read
    )
