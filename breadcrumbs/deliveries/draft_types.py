"""Guesses a column's type from its header and the shapes of its texts. The loader then has the last word."""

import re
from dataclasses import dataclass, replace

from breadcrumbs.deliveries.values import amounts, dates, numbers
from breadcrumbs.deliveries.values.numbers import matches, trimmed
from breadcrumbs.deliveries.values.reasons import NO_VALUE, SPREADSHEET_ERROR
from breadcrumbs.deliveries.values.spellings import FALSE, TRUE
from breadcrumbs.engines import Row, Warehouse
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.history.store import count_of, listed

# A header that ends in one of these names a code, however much its values look like numbers.
CODE_HEADER = re.compile(
    r"(code|konto|(^| )(account|acct|gl|ledger|konto|cost cent(er|re)|zip|postcode|plz|phone|telephone|mobile|fax|"
    r"iban|bic|sku|ean|upc|gtin|isbn|cusip|ssn|card|routing)( ?(id|no|nr|num|number|nummer))?)$"
)
MOST_DECIMALS = 18


@dataclass(frozen=True)
class Guess:
    """A column's type, and what its values need in order to be read as one."""

    type: str = "string"
    nulls: tuple[str, ...] = ()  # words for no value
    needs_mark: bool = False
    proves_mark: bool = False
    has_sides: bool = False  # CR and DR
    advice: str = ""


def guess_type(warehouse: Warehouse, records: Relation, column: str, header: str) -> Guess:
    texts = f"(select distinct {trimmed(column)} as t from {records})"
    texts = f"(select t from {texts} where t not in ('', 'NULL', 'null', '\\N'))"
    is_absent = matches("t", f"{NO_VALUE}|{SPREADSHEET_ERROR}")
    point, comma = (matches("n", numbers.shape(mark)) for mark in ".,")
    spelt = "|".join(one.pattern for one in (*dates.UNAMBIGUOUS, dates.DAY_FIRST) if one is not dates.COMPACT)
    tests = {
        "number": f"{point} or {comma}",
        "point": f"{point} and not {comma}",
        "comma": f"{comma} and not {point}",
        "grouped": f"{matches('n', numbers.IN_DOUBT)} and contains(n, ',')",
        "doubtful": matches("n", numbers.IN_DOUBT),
        "exponent": matches("n", ".*[eE].*"),
        "code": matches("t", r"[+]\d{7,}|0\d+|[A-Z]+\d+|\d+[A-Z]\d*|\d{16,}"),
        "amount": "n <> t",
        "sides": matches("t", f".*[0-9 ](?:{amounts.EITHER_SIDE})"),
        "date": matches("t", spelt),
        "compact": matches("t", r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d"),
        "time": matches("t", r".*\d:\d\d.*"),
        "slashed": matches("t", dates.DAY_FIRST.pattern),
        "boolean": f"lower(t) in ({listed((*TRUE, *FALSE))})",
    }
    fraction = "regexp_extract(n, '[.,]([0-9]+)[^0-9]*$', 1)"
    [seen] = warehouse.query(
        f"select count(*) as n, {', '.join(f'{count_of(test)} as is_{name}' for name, test in tests.items())}, "
        f"max(case when {tests['point']} and contains(n, '.') and len(string_split(n, '.')) = 2 or {tests['comma']} "
        f"and len(string_split(n, ',')) = 2 then length({fraction}) end) as decimals, "
        f"max(length(regexp_replace(n, '[.,][0-9]*$|[^0-9]', '', 'g'))) as whole, "
        f"(select list(t order by t) from {texts} where {is_absent}) as nulls "
        f"from (select t, {amounts.bare('t', 'debit')} as n from {texts} where not {is_absent})"
    )
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower()))
    guess = _guess(seen, words) if seen["n"] else Guess()
    return guess if guess.type == "string" else replace(guess, nulls=tuple(seen["nulls"] or ()))


def _guess(seen: Row, header: str) -> Guess:
    def all_are(test: str) -> bool:
        return seen[f"is_{test}"] == seen["n"]

    if all_are("date") or (all_are("compact") and re.search("date|datum|day", header)):
        advice = "if it is drafted as text, set `date_format` and declare it a date." if seen["is_slashed"] else ""
        return Guess("timestamp" if seen["is_time"] else "date", advice=advice)
    if all_are("number"):
        return Guess() if seen["is_code"] or CODE_HEADER.search(header) else _number(seen)
    return Guess("boolean" if all_are("boolean") else "string")


def _number(seen: Row) -> Guess:
    """Gives an amount of money two decimals, and any other fraction room for more than the sample has."""
    decimals, whole = seen["decimals"] or 0, seen["whole"] + 3
    # `1.200` has three decimals, unless the same column shows that its point groups thousands.
    is_grouping = seen["is_comma"] if seen["is_doubtful"] > seen["is_grouped"] else seen["is_point"]
    if seen["is_doubtful"] and not is_grouping:
        decimals = max(decimals, 3)
    is_money = (decimals == 2 and seen["whole"] > 1) or (seen["is_amount"] and decimals <= 2)
    scale = 2 if is_money else decimals and max(decimals + 3, 6)
    if seen["is_exponent"] or scale > MOST_DECIMALS or whole + scale > 38:
        type_ = "double"
    else:
        type_ = f"decimal({18 if whole + scale <= 18 else 38},{scale})" if scale else "bigint"
    proves = bool(seen["is_point"] or seen["is_comma"])
    return Guess(type_, needs_mark=bool(seen["is_grouped"]), proves_mark=proves, has_sides=bool(seen["is_sides"]))
