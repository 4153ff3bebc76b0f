"""Says why a text is not a value of its column's type, and what would let it load. No reason quotes the text."""

from breadcrumbs.deliveries.values import amounts, dates, numbers
from breadcrumbs.deliveries.values.numbers import matches, trimmed
from breadcrumbs.deliveries.values.spellings import FALSE, TEMPORAL, TRUE, Style, is_number
from breadcrumbs.state.history.contract import DeclaredColumn

NO_VALUE = "(?i:n/?a|n[.]a[.]|nan|nat|nil|none|null|unknown|missing|tbd|[-.?\u2013\u2014]+|0000-00-00.*)"
SPREADSHEET_ERROR = r"#(N/A|[A-Z][A-Z_/0]*[!?]|GETTING_DATA)"

Cause = tuple[str, str]  # a test, and the reason where it holds


def misfits(text: str, field: DeclaredColumn, style: Style | None) -> list[Cause]:
    """Lists the tests that say why a text gave no value. The first that holds is the reason."""
    text = trimmed(text)
    kind = f"{field.name} is not {'an' if field.type == 'integer' else 'a'} {field.type}"
    to_null = "list it in `null_values` to load it as NULL"
    common = [
        (matches(text, SPREADSHEET_ERROR), f"{kind}: it is a spreadsheet's error; correct it, or {to_null}"),
        (matches(text, NO_VALUE), f"{kind}: it is a word or mark for no value; {to_null}"),
        (
            matches(text, f"(?s).*[{numbers.OTHER_DIGITS}].*"),
            f"{kind}: it has full-width or other non-ASCII digits; set `normalize_digits: true`",
        ),
    ]
    if is_number(field):
        return [*common, *_of_a_number(text, kind, style)]
    if field.type in TEMPORAL:
        return [*common, *_of_a_date(text, kind, field, style)]
    return [*common, ("true", f"{kind}: it is none of {', '.join((*TRUE, *FALSE))}")]


def _of_a_number(text: str, kind: str, style: Style | None) -> list[Cause]:
    mark = style.mark if style else None
    doubt = f"{kind}, or its mark could mean decimals or thousands: set `decimal_mark`"
    loses = f"{kind}, or would lose digits as one"
    number, currency = rf"[ (+-]*[0-9][0-9.,{numbers.GAPS}]*[ )-]*", f"[ (+-]*(?:{amounts.CURRENCY})[ )-]*"
    return [
        *([] if mark else [(matches(text, numbers.IN_DOUBT), doubt)]),
        (
            matches(text, r"[+-]?[\d.,]+[eE]\+?(1[1-9]|[2-9]\d)"),
            f"{loses}: a spreadsheet may have shortened it to an exponent; send all of its digits",
        ),
        (
            matches(text, numbers.shape(mark or ".")),
            f"{loses}: it has more digits or decimals than the type holds; declare a wider type",
        ),
        (
            matches(text, numbers.shape("." if mark == "," else ",")),
            f"{kind}: its decimal mark is not the one that the file is read with; set `decimal_mark`",
        ),
        (
            matches(text, f"(?:{currency})?{number}(?:{currency})?(?:{amounts.EITHER_SIDE})"),
            f"{kind}: it is marked as a credit or a debit; set `negative` to say which of them is below zero",
        ),
        (
            matches(text, f"{currency}{number}(?:{currency})?|{number}{currency}"),
            f"{kind}: its column has more than one currency; if another column names it, set `mixed_currencies: true`",
        ),
        ("true", f"{kind}: it holds something other than one number and its currency, such as a unit; send the number"),
    ]


def _of_a_date(text: str, kind: str, field: DeclaredColumn, style: Style | None) -> list[Cause]:
    used = style.dates if style else (dates.ISO,)
    setting = "date_format" if field.type == "date" or field.format else "timestamp_format"
    causes = []
    if field.type == "date":
        timed = f"{dates.any_date(text, 'timestamp', used)} is not null"
        causes.append((timed, f"{kind}: it has a time of day; declare the column a timestamp"))
    for name, count in dates.COUNTS.items():
        if count.looks_like and count not in used:
            advice = f"{kind}: it looks like {count.description}; set `{setting}: {name}`"
            causes.append((matches(text, count.looks_like), advice))
    if not set(used) - set(dates.UNAMBIGUOUS):
        advice = f"{field.name} could have its day, month and year in several orders: set `{setting}`"
        causes.append((matches(text, r"\d\d?[/.-]\d\d?[/.-]\d\d(\d\d)?(\D.*)?"), advice))
    spelt = " or ".join(matches(text, one.pattern) for one in used)
    return [
        *causes,
        (f"({spelt})", f"{kind}: the calendar has no such day"),
        ("true", f"{kind}: it is not in a spelling that the file is read with; set `{setting}`"),
    ]
