"""Writes SQL that reads text as a number. It gives NULL wherever a digit would be lost or a mark is in doubt."""

from breadcrumbs.sql.text import literal
from breadcrumbs.state.history.types import digits

GAPS = " '\u2019\u00a0\u202f"  # what groups thousands in any convention
IN_DOUBT = r"[(+-]?[1-9]\d{0,2}[.,]\d{3}[)-]?"  # about one, or about a thousand?
PROVES_A_POINT = r"[+-]?(\d*\.(\d\d?|\d{4,})|(0\d*|\d{4,})?\.\d+)"  # of the plain numbers
EXPONENT = r"[+-]?\d+(\.\d*)?[eE][+-]?\d{1,3}"
# Full-width, Arabic-Indic, Persian, Devanagari, Bengali and Thai.
OTHER_ZEROS = (0xFF10, 0x0660, 0x06F0, 0x0966, 0x09E6, 0x0E50)
OTHER_DIGITS = "".join(chr(zero + n) for zero in OTHER_ZEROS for n in range(10))
OTHER_MARKS = {chr(ord(mark) + 0xFEE0): mark for mark in "+-.,/:()"} | {"\u3000": " ", "\u066b": ".", "\u066c": ","}


def ascii_digits(text: str) -> str:
    """Rewrites other scripts' digits, and the marks that go with them, as ASCII."""
    plain = "0123456789" * len(OTHER_ZEROS) + "".join(OTHER_MARKS.values())
    return f"translate({text}, {literal(OTHER_DIGITS + ''.join(OTHER_MARKS))}, {literal(plain)})"


def matches(text: str, pattern: str) -> str:
    return f"regexp_matches({text}, {literal(f'^(?:{pattern})' + chr(92) + 'z')})"


def without(text: str, pattern: str) -> str:
    return f"regexp_replace({text}, {literal(pattern)}, '', 'g')"


def trimmed(text: str) -> str:
    return without(text, "^[\\s\u00a0]+|[\\s\u00a0]+$")


def shape(mark: str) -> str:
    """Gives the pattern of numbers as they are written where `mark` is the decimal mark."""
    group = "," if mark == "." else "."
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{group}{GAPS}]\d{{3}})+|[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}})"
    body = rf"(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)"
    ends_in_a_digit = rf"(?:{whole}(?:[{mark}]\d+)?|[{mark}]\d+)"  # `12.-` is twelve, with no cents
    return f"[+\u2212-]?{body}(?:[eE][+-]?\\d{{1,3}})?|{ends_in_a_digit}-|\\({body}\\)"


def plain_number(text: str, type_: str) -> str:
    """Gives SQL that reads only digits, a sign and a point. It is kept short, since every value goes through it."""
    size = digits(type_)
    if size is None:
        number = f"try_cast({text} as double)"
        sound = matches(text, rf"[+-]?(\d+\.?\d*|\.\d+)|{EXPONENT}")
        vanishes = f"{number} = 0 and {matches(text, '[^eE]*[1-9].*')}"  # too small for the type
        return f"case when {sound} and abs({number}) <= 1.7976931348623157e308 and not ({vanishes}) then {number} end"
    fraction = rf"(?:\.\d{{1,{size[1]}}})?" if size[1] else ""
    number = f"try_cast({text} as {type_})"
    # Most numbers print back as they were written, which is quicker to see than a pattern.
    sound = f"cast({number} as varchar) = {text} or {matches(text, f'[+-]?[0-9]+{fraction}')}"
    return f"case when {sound} then {number} end"


def any_number(text: str, type_: str, mark: str | None) -> str:
    """Gives SQL that reads a number as people write it. With no `mark`, a point is decimal unless it could group."""
    text, size = trimmed(text), digits(type_)
    sound = matches(text, shape(mark or "."))
    if mark is None:
        doubt = IN_DOUBT if size and size[1] < 3 else IN_DOUBT.replace("[.,]", ",")
        sound += f" and not {matches(text, doubt)}"
    body = without(text, f"^[(+\u2212-]|[)-]$|[{'.' if mark == ',' else ','}{GAPS}]")
    sign = f"case when {matches(text, '[(−-].*|.*-')} then '-' else '' end"  # noqa: RUF001
    signed = f"({sign} || replace({body}, ',', '.'))"
    if size is None:
        return f"case when {sound} then {plain_number(signed, type_)} end"
    bare = f"case when contains({signed}, '.') then {without(signed, r'[.]?0*$')} else {signed} end"
    exact = rf"-?\d*(\.\d{{0,{size[1]}}})?0*" if size[1] else r"-?\d*(\.0*)?"
    number = f"try_cast({signed if size[1] else bare} as {type_})"
    # A spreadsheet shortens numbers from 1e11 up to a few digits and an exponent, so those are not trusted.
    scaled = f"try_cast(try_cast({signed} as decimal(38,{size[1]})) as {type_})"
    rough, short = f"try_cast({signed} as double)", matches(signed, r"-?\d(\.\d{1,14}0*)?[eE][+-]?\d\d?")
    lossless = f"{short} and abs({rough}) < 1e11 and cast(cast({scaled} as varchar) as double) = {rough}"
    return (
        f"case when {sound} then case when {matches(signed, exact)} then {number} when {lossless} then {scaled} end end"
    )
