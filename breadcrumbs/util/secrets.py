"""Keeps the values of environment variables out of what is stored or printed, and puts them back to run SQL again.

Stored SQL has a placeholder, such as `<env_var API_SALT as_is 1a2b3c4d5e6f7a8b>`, wherever it held such a value.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from urllib.parse import quote, unquote

from breadcrumbs.util.digests import keyed_digest

MASK = "***"  # stands for a secret, or for a personal value
PLACEHOLDER = re.compile(r"<env_var ([\w.%~-]+) (\w+) (\w{4})(\w{12})>")
SHORTEST_TELLING = 4  # characters; in prose, anything shorter is there by chance unless it is quoted
NUMERAL = re.compile(r"-?[0-9]*\.?[0-9]+")
SPELLINGS: dict[str, Callable[[str], str]] = {
    "as_is": str,
    "trimmed": str.strip,
    "upper": str.upper,
    "lower": str.lower,
    "quoted": lambda value: value.replace("'", "''"),
    "escaped": lambda value: value.replace("\\", "\\\\").replace("'", "\\'"),
    "in_url": lambda value: quote(value, safe=""),
    "as_float": lambda value: str(float(value)) if NUMERAL.fullmatch(value) else value,
    "as_int": lambda value: str(int(value)) if value.isascii() and value.isdigit() else value,
    "md5": lambda value: hashlib.md5(value.encode()).hexdigest(),  # dbt's `local_md5`
}
PART = re.compile(r"part(_\d+_\d+)+")  # one more spelling: the characters between each pair of places
QUOTED = re.compile(r"'([^']*)'")
Found = Mapping[str, str]  # each value's placeholder, by the value


@dataclass(frozen=True)
class Secrets:
    """This machine's environment, and the key that lets a placeholder tell one value from another."""

    environment: Mapping[str, str]
    key: bytes
    erasure_keys: Callable[[], list[bytes]] = list  # those at hand, of which the first is for new erasures

    def of(self, names: Iterable[str], sql: str = "") -> dict[str, str]:
        """Gives the placeholder of each spelling of these variables' values, and of each part that the SQL quotes."""
        found: dict[str, str] = {}
        for name in sorted(name for name in names if self.environment.get(name, "").strip()):
            for spelling, spell in SPELLINGS.items():
                found.setdefault(value := spell(self.environment[name]), self.placeholder(name, spelling, value))
            for text in QUOTED.findall(sql):
                if len(text) >= SHORTEST_TELLING and (part := _as_part(text, self.environment[name])):
                    found.setdefault(text, self.placeholder(name, part, text))
        return found

    def placeholder(self, name: str, spelling: str, value: str) -> str:
        marks = keyed_digest(self.key)[:4] + keyed_digest(self.key, value)[:12]
        return f"<env_var {quote(name, safe='')} {spelling} {marks}>"

    def restored(self, text: str) -> tuple[str, dict[str, str]]:
        """Puts back each value that the environment still has. Also gives those values, with their placeholders.

        Under another machine's key a changed value cannot be told, but SQL with it will not give the stored rows.
        """
        found = {}

        def value_of(match: re.Match[str]) -> str:
            name, spelling, key = unquote(match[1]), match[2], match[3]
            whole, part = self.environment.get(name, ""), PART.fullmatch(spelling)
            if not (whole.strip() and (part or spelling in SPELLINGS)):
                return match[0]
            value = _part_of(whole, spelling) if part else SPELLINGS[spelling](whole)
            is_other = key == keyed_digest(self.key)[:4] and self.placeholder(name, spelling, value) != match[0]
            if is_other or not value:
                return match[0]
            found[value] = match[0]
            return value

        return PLACEHOLDER.sub(value_of, text), found


def _as_part(text: str, whole: str) -> str | None:
    """Spells a text as a part of a value, from which separators may have been taken out.

    >>> _as_part("ab12", "x-ab-12"), _as_part("ab12", "a1b2")
    ('part_2_4_5_7', None)
    """
    if (start := whole.find(text)) >= 0:
        return f"part_{start}_{start + len(text)}"
    if not text.isalnum() or not (found := re.search(r"[\W_]*".join(text), whole)):
        return None
    runs = re.compile(r"[^\W_]+").finditer(whole, *found.span())
    return "part" + "".join(f"_{run.start()}_{run.end()}" for run in runs)


def _part_of(whole: str, spelling: str) -> str:
    places = [int(place) for place in spelling.split("_")[1:]]
    return "".join(whole[start:end] for start, end in zip(places[::2], places[1::2], strict=True))


def variables_in(text: str | None) -> list[str]:
    """Names the variables whose values a text lacks."""
    return sorted({unquote(match[1]) for match in PLACEHOLDER.finditer(text or "")})


def occurrences(sql: str, secrets: Found, dialect: str) -> list[re.Match[str]]:
    """Finds the values in SQL, except within a name, which the warehouse's catalog shows anyway."""
    if not (held := sorted((value for value in secrets if value in sql), key=len, reverse=True)):
        return []
    from sqlglot import tokenize
    from sqlglot.errors import TokenError

    try:
        tokens = tokenize(sql, dialect)
    except TokenError:
        tokens = []
    names = [one for one in tokens if not re.search("STRING|NUMBER", one.token_type.name)]
    matches = re.finditer("|".join([PLACEHOLDER.pattern, *map(re.escape, held)]), sql)
    return [
        match
        for match in matches
        if match[0] in secrets and not any(one.start <= match.start() and match.end() <= one.end + 1 for one in names)
    ]


def concealed(sql: str, secrets: Found, dialect: str) -> str:
    """Gives SQL with a placeholder for each of the values.

    >>> concealed("select md5(id || 'pepper') from pepper", {"pepper": "<salt>"}, "duckdb")
    "select md5(id || '<salt>') from pepper"
    """
    for match in reversed(occurrences(sql, secrets, dialect)):
        sql = sql[: match.start()] + secrets[match[0]] + sql[match.end() :]
    return sql


def redacted(text: str, secrets: Iterable[str]) -> str:
    """Masks the values in a message. An engine's excerpt of the SQL goes too, since it may end within one.

    >>> redacted("1 of 3: 'a1' is no number, nor is pepper", ["a1", "pepper", "1"])
    "1 of 3: '***' is no number, nor is ***"
    """
    if not (values := sorted(secrets, key=len, reverse=True)):
        return text
    sought = (re.escape(v) if len(v) >= SHORTEST_TELLING else f"(?<=['\"]){re.escape(v)}(?=['\"])" for v in values)
    return re.sub(r"(LINE \d+:).*", rf"\1 {MASK}", re.sub("|".join(sought), MASK, text))
