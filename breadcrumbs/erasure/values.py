"""Finds the values by which copies of a subject can be recognised, and the patterns that match them."""

import json
import re
from collections.abc import Collection, Iterator, Sequence

from breadcrumbs.deliveries.removal.erasure import Subject
from breadcrumbs.sql.text import literal
from breadcrumbs.state.history.keys import key_text
from breadcrumbs.state.history.store import Store, listed

SHORTEST_TEXT, SHORTEST_NUMBER = 3, 5  # characters; anything shorter turns up everywhere by chance
UNMISTAKABLE = 8  # from this length a text is matched inside a word too
MOMENT = re.compile(r"\d{4}-\d\d-\d\d.*")
PER_QUERY = 100


def own_values(store: Store, subject: Subject, pii: Collection[str], *, only_pii: bool = False) -> dict[str, set[str]]:
    """Finds the subject's values that no other key of the dataset has, each with the columns that hold it.

    A date counts only in a `pii` column.
    """
    warehouse = store.warehouse
    fields = [field for field in store.contract.columns if field.name.lower() in pii or not only_pii]
    texts = ", ".join(f"cast({field.slot} as varchar) as {field.slot}" for field in fields)
    versions = f"select distinct {texts} from {store.versions(store.journal.position)} as v"
    stored = {
        (text.strip(), field.name.lower())
        for row in warehouse.query(f"{versions} where sk in ({listed([0, *subject.sks])})")
        for field in fields
        if (text := row[field.slot]) and (field.name.lower() in pii or not MOMENT.fullmatch(text))
    }
    rejects = warehouse.query(f"select record from {store.table('rejects')} as r where {subject.in_quarantine}")
    delivered = [*map(str, subject.key.values()), *(text for row in rejects for text in _cells(row["record"]))]
    values = {text for text, _ in stored}
    values |= {text.strip() for text in delivered if not (only_pii or MOMENT.fullmatch(text))}
    telling = sorted(text for text in values if len(text) >= (SHORTEST_TEXT if _is_text(text) else SHORTEST_NUMBER))
    shared = held_in(store, telling, f"{key_text(store)} <> {literal(subject.text)}")
    return {text: {name for value, name in stored if value == text} for text in telling if text not in shared}


def held_in(store: Store, values: Sequence[str], condition: str = "true") -> set[str]:
    """Finds those of the values that a dataset's history holds, in the rows that meet a condition."""
    row = f"lower(concat_ws(' | ', {', '.join(f'cast({slot} as varchar)' for slot in store.slots)}))"
    rows = f"(select {row} as line from {store.versions(store.journal.position)} as v where {condition}) as r"
    found = set()
    for start in range(0, len(values), PER_QUERY):
        batch = values[start : start + PER_QUERY]
        tests = (f"bool_or(regexp_matches(line, {literal(pattern([text]))})) as c{n}" for n, text in enumerate(batch))
        [hits] = store.warehouse.query(f"select {', '.join(tests)} from {rows}")
        found |= {text for text, hit in zip(batch, hits.values(), strict=True) if hit}
    return found


def pattern(values: Sequence[str]) -> str:
    """Makes a regular expression for lower-case text that reads alike in Python and in every engine."""
    return "|".join(dict.fromkeys(_bounded(text, spelling.lower()) for text in values for spelling in _spellings(text)))


def _spellings(text: str) -> Iterator[str]:
    """Yields a value as it is, and as SQL, JSON and JSON inside JSON escape it."""
    for plain in (text, text.replace("'", "''"), text.replace("'", "\\'")):
        for cased in (plain, plain.upper()):
            yield cased
            for ascii_only in (True, False):
                once = json.dumps(cased, ensure_ascii=ascii_only)[1:-1]
                yield from (once, json.dumps(once, ensure_ascii=ascii_only)[1:-1])


def _bounded(text: str, spelling: str) -> str:
    escaped = re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", spelling)
    if _is_text(text) and len(text) >= UNMISTAKABLE:
        return escaped
    # Digits after a point are the fraction of some other number.
    return f"(?:^|[^a-z0-9{'' if _is_text(text) else '.'}]){escaped}(?:$|[^a-z0-9])"


def _is_text(text: str) -> bool:
    return any(map(str.isalpha, text))


def _cells(record: str | None) -> list[str]:
    """Splits a quarantined record: an object of its cells, or the line itself where that was broken."""
    try:
        cells = json.loads(record or "{}")
    except ValueError:
        cells = None
    if isinstance(cells, dict):
        return [str(cell) for cell in cells.values() if cell is not None]
    return re.split(r"[,;|\t\"]", record or "")
