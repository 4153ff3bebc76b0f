"""Makes `index.html` from `close.json`. The verifier makes it again, so the same contents must give the same bytes."""

import datetime as dt
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib.resources import files

import jinja2

from breadcrumbs.evidence.archive import data_name
from breadcrumbs.evidence.contents import CloseContents, SealedTable, ShownFigure, TableEntry
from breadcrumbs.sql.capsule import is_capsule
from breadcrumbs.sql.text import Column
from breadcrumbs.state.catalog.checksums import NUMBER
from breadcrumbs.state.catalog.sealed_checksums import TIMESTAMP
from breadcrumbs.state.ledger.closes import seal_gaps

PLAIN_NUMBER = re.compile(r"(-?)(\d+)(?:\.(\d+))?")


@dataclass(frozen=True)
class ShownColumn:
    """A column of a reported table, as the page prints it."""

    name: str
    is_number: bool
    values: Sequence[str]
    total: str


def page_of(contents: CloseContents) -> bytes:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters |= {"count": "{:,}".format, "amount": _amount}
    environment.filters["instant"] = lambda instant: f"{instant:%Y-%m-%d %H:%M:%S} UTC" if instant else ""
    name = "page_1.html" if contents.format == 1 else "page.html"
    template = environment.from_string(files(__package__).joinpath(name).read_text(encoding="utf-8"))
    tables = [
        (sealed, table, data_name(number, sealed.table))
        for number, (sealed, table) in enumerate(zip(contents.sealed, contents.tables, strict=True))
    ]
    helpers = {"shown": _shown, "tie": lambda sealed, figure: _tie(contents, sealed, figure)}
    return template.render(contents=contents, tables=tables, unproven=unproven(contents), **helpers).encode()


def unproven(contents: CloseContents) -> list[str]:
    """Lists what was not exact in the close, and what this evidence leaves out."""
    erased = [table for table in contents.sealed if table.unreached]
    withheld = (
        f"The SQL of {', '.join(contents.withheld)} is withheld, since it may hold personal data or a value from the "
        "environment. So the seal cannot be computed again from this zip."
    )
    return [
        *contents.close.warnings,
        *(f"An erasure may not have reached {table.name}: {table.unreached}." for table in erased),
        *([withheld] if contents.withheld else []),
        *([] if contents.withheld else seal_gaps(contents.entries)),
        *dict.fromkeys([*contents.lacking, *contents.gaps]),
    ]


def _amount(text: str | None, decimals: int = 0) -> str:
    """Puts separators into a number's digits, and zeros after them up to so many decimals.

    >>> _amount("-1234567.5", 2), _amount("12"), _amount("nan")
    ('-1,234,567.50', '12', 'nan')
    """
    if not (found := PLAIN_NUMBER.fullmatch(text or "")):
        return text or ""
    fraction = (found[3] or "").ljust(max(decimals, 2 if found[3] else 0), "0")
    return found[1] + re.sub(r"\B(?=(\d{3})+$)", ",", found[2]) + (fraction and f".{fraction}")


def _shown(table: TableEntry) -> Iterator[ShownColumn]:
    types = [type_ for type_ in table.types if not is_capsule(Column("", type_))]
    for place, figure in table.figures.items():
        if figure and figure.values is not None:
            values = [text or "" for text in figure.values]
            is_number = bool(NUMBER.match(types[place]))
            decimals = min(max((len(text.partition(".")[2]) for text in values), default=0), 6) if is_number else 0
            if TIMESTAMP.fullmatch(types[place]):
                values = list(map(_instant, values))
            elif decimals or figure.total is not None:
                values = [_amount(text, max(decimals, 2) if decimals else 0) for text in values]
            yield ShownColumn(figure.name, is_number, values, _amount(figure.total, decimals))


def _instant(microseconds: str) -> str:
    try:
        return str(dt.datetime(1970, 1, 1) + dt.timedelta(microseconds=int(microseconds)))
    except (ValueError, OverflowError):
        return microseconds


def _tie(contents: CloseContents, sealed: SealedTable, figure: ShownFigure) -> list[tuple[SealedTable, ShownFigure]]:
    """Lists a reported amount and each one that feeds it, down to the sources."""
    known = {
        (one.name, found.name.lower()): (one, found)
        for one, table in zip(contents.sealed, contents.tables, strict=True)
        for found in table.figures.values()
        if found
    }
    places = [(sealed.name, figure.name.lower())]
    for place in places:
        places += [fed for fed in known[place][1].made_from if fed in known and fed not in places]
    return [known[place] for place in places]
