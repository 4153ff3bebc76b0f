"""Writes SQL that reads text as a date or an instant.

A format becomes a regular expression whose groups are put together again as ISO text. That reads alike on every
engine, which their own format letters do not.
"""

import re
from dataclasses import dataclass

from breadcrumbs.deliveries.values.numbers import matches, trimmed
from breadcrumbs.errors import UsageError
from breadcrumbs.sql.text import literal

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
MONTH_NAME = "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"  # noqa: E501
PARTS = {
    "Y": r"\d{4}",
    "y": r"\d\d",
    "m": r"\d\d?",
    "b": MONTH_NAME,
    "d": r"\d\d?",
    "H": r"2[0-3]|[01]?\d",
    "M": r"[0-5]\d",
    "S": r"[0-5]\d",
    "f": r"\d{1,6}",
    "p": "[AaPp][Mm]",
    "z": r"Z|UTC|GMT|[+-](?:0\d|1[0-5])(?::?[0-5]\d)?",  # engines differ on what lies beyond
}
SAME_AS = {"B": "b", "I": "H", "Z": "z"}
ANY_TIME = r"(?:(?:T|,? +)%H:%M(?::%S(?:[.,]%f0*)?)?(?: ?%p)?(?: ?%z)?)?"
PLAIN_INSTANT = r"\d{4}-\d\d-\d\d(?:[T ](?:2[0-3]|[01]\d):[0-5]\d:[0-5]\d(?:\.\d{1,6})?Z?)?"


@dataclass(frozen=True)
class Spelling:
    """One way to write a date or an instant."""

    template: str  # a regular expression, with %Y and the like standing for its only groups

    @property
    def pattern(self) -> str:
        # With nothing between them, the parts need both their digits, or 2025111 would have two readings.
        parts = PARTS | dict.fromkeys("mdH", r"\d\d") if re.search("%[Yymd]%[Yymd]", self.template) else PARTS
        return re.sub(r"(?<!\\)%(\w)", lambda part: f"({parts[part[1]]})", self.template)

    def part(self, text: str, letter: str) -> str:
        letters = re.findall(r"(?<!\\)%(\w)", self.template)
        if letter not in letters:
            return "''"
        return f"regexp_extract({text}, {literal(f'^{self.pattern}$')}, {letters.index(letter) + 1})"


@dataclass(frozen=True)
class Count:
    """A date written as a number of units since a fixed day."""

    description: str
    pattern: str
    unit: int  # in milliseconds
    at_1970: int = 0
    least: int = -(10**14)
    looks_like: str = ""  # texts for which it is worth suggesting

    def read(self, text: str, type_: str) -> str:
        number = f"try_cast({text} as decimal(25,12))"
        millis = f"cast(round(({number} - {self.at_1970}) * {self.unit}) as bigint)"
        sound = f"{number} >= {self.least}" + (f" and {millis} % {DAY} = 0" if type_ == "date" else "")
        return f"case when {sound} then cast(epoch_ms({millis}) as {type_}) end"


DAY, SERIAL = 86_400_000, r"\d{1,6}(\.\d+)?"
COUNTS = {
    # Excel counts a 29 February 1900, so other programs read its first 60 days differently.
    "excel": Count("a spreadsheet's serial number", SERIAL, DAY, 25569, 61, r"\d{5}(\.\d+)?"),
    "excel1904": Count("a serial number counted from 1904", SERIAL, DAY, 24107),
    "unix": Count("seconds since 1970", r"-?\d{1,10}(\.\d{1,3}0*)?", 1000, looks_like=r"\d{9,10}(\.\d{1,3})?"),
    "unix_ms": Count("milliseconds since 1970", r"-?\d{1,13}", 1, looks_like=r"\d{12,13}"),
}
DAY_FIRST, MONTH_FIRST = Spelling(f"%d[/-]%m[/-]%Y{ANY_TIME}"), Spelling(f"%m[/-]%d[/-]%Y{ANY_TIME}")
ISO = Spelling(f"%Y[/.-]%m[/.-]%d{ANY_TIME}")
COMPACT = Spelling(f"%Y%m%d{ANY_TIME}")
UNAMBIGUOUS = (
    ISO,
    COMPACT,
    Spelling(rf"%d\. ?%m\. ?%Y{ANY_TIME}"),
    Spelling(rf"%d(?:st|nd|rd|th|\.)?[ /-]?%b\.?,?[ /-]?%Y{ANY_TIME}"),
    Spelling(rf"%b\.? %d(?:st|nd|rd|th)?,? %Y{ANY_TIME}"),
)


def stated(format_: str) -> Spelling | Count:
    """Reads a contract's `date_format`.

    >>> stated("%d.%m.%y").template.startswith(r"%d\\.%m\\.%y")
    True
    """
    if format_ in COUNTS:
        return COUNTS[format_]
    template = ""
    for percent, char in re.findall("(%?)(.)", format_):
        if percent and SAME_AS.get(char, char) not in PARTS:
            raise UsageError(f"The format '{format_}' has %{char}; known are %{' %'.join([*PARTS, *SAME_AS])}.")
        template += f"%{SAME_AS.get(char, char)}" if percent else char if char.isalnum() else f"\\{char}"
    if not all(re.search(f"%[{letters}]", template) for letters in ("Yy", "mb", "d")):
        raise UsageError(
            f"The format '{format_}' needs a year, a month and a day, as in %d/%m/%Y, or is one of {', '.join(COUNTS)}."
        )
    return Spelling(template if "%H" in template else template + ANY_TIME)


def plain_date(text: str, type_: str) -> str:
    value = f"try_cast({text} as {type_})"
    prints_back = f"cast({value} as varchar) = {text} and length({text}) = 10"
    sound = prints_back if type_ == "date" else matches(text, PLAIN_INSTANT)
    return f"case when {sound} and {text} >= '0001' then {value} end"


def any_date(text: str, type_: str, spellings: tuple[Spelling | Count, ...]) -> str:
    """Gives SQL that reads a text by the first spelling that fits. A date takes a time only if it is midnight."""
    text = trimmed(text)
    cases = "".join(f" when {matches(text, one.pattern)} then {_read(text, type_, one)}" for one in spellings)
    return f"case{cases} end"


def _read(text: str, type_: str, spelling: Spelling | Count) -> str:
    if isinstance(spelling, Count):
        return spelling.read(text, type_)

    def part(letter: str) -> str:
        return spelling.part(text, letter)

    def number(letter: str) -> str:
        return f"coalesce(try_cast({part(letter)} as integer), 0)"

    year = (
        part("Y")
        if "%Y" in spelling.template
        else f"case when {number('y')} < 69 then '20' else '19' end || {part('y')}"
    )
    month = part("m")
    if "%b" in spelling.template:
        numbered = " ".join(f"when '{name}' then '{index}'" for index, name in enumerate(MONTHS, 1))
        month = f"case lower(substring({part('b')}, 1, 3)) {numbered} end"
    day = f"nullif({year}, '0000') || '-' || {month} || '-' || {part('d')}"
    hour = (
        f"case lower({part('p')}) when 'am' then {number('H')} % 12 when 'pm' then {number('H')} % 12 + 12 "
        f"else {number('H')} end"
    )
    if type_ == "date":
        return f"case when {hour} + {number('M')} + {number('S')} + {number('f')} = 0 then try_cast({day} as date) end"
    clock = " || ':' || ".join(f"lpad(cast({unit} as varchar), 2, '0')" for unit in (hour, number("M"), number("S")))
    zone = f"case when {part('z')} in ('', 'Z', 'UTC', 'GMT') then '+00:00' else {part('z')} end"
    instant = f"{day} || ' ' || {clock} || '.' || rpad({part('f')}, 6, '0') || {zone}"
    return f"(try_cast({instant} as timestamptz) at time zone 'UTC')"
