"""Finds the trailer that a contract describes, and checks each file against it."""

import re
from collections.abc import Mapping
from decimal import Decimal

from breadcrumbs.deliveries.refusal import Refusal
from breadcrumbs.deliveries.staging.glance import Glance
from breadcrumbs.deliveries.trailers.findings import RECORDS, Trailers, wrong_count, wrong_total
from breadcrumbs.deliveries.trailers.rows import figure
from breadcrumbs.deliveries.trailers.sums import Summer, Sums, agrees
from breadcrumbs.errors import UsageError
from breadcrumbs.state.history.contract import Contract, DeclaredColumn
from breadcrumbs.state.history.terms import Trailer
from breadcrumbs.state.history.types import is_numeric

PLACEHOLDER = re.compile(r"\{([^{}:]*)(?::(\d{1,3}))?\}")
GAP, LONGEST = "\x1f", 500


def stated_trailers(contract: Contract, trailer: Trailer, glances: Mapping[str, Glance], sums: Summer) -> Trailers:
    forms, found = [_form(contract, line) for line in trailer.lines], Trailers()
    said: dict[str, dict[int, list[tuple[DeclaredColumn | None, str]]]] = {}
    for name, glance in glances.items():
        ending, said[name] = glance.last[-len(forms) :], {}
        for place, (pattern, columns) in enumerate(forms):
            texts = [text.strip() for text in ending[place].fields] if len(ending) == len(forms) else []
            if not (texts and (match := pattern.fullmatch(GAP.join(texts).rstrip(GAP)[:LONGEST]))):
                raise Refusal(f"{name} does not end with the contract's `trailer`; it may be cut short")
            said[name][ending[place].line] = list(zip(columns, match.groups(), strict=True))
    totalled = {column for _, columns in forms for column in columns if column}
    between = sums({name: list(lines) for name, lines in said.items()}, list(totalled))
    for name, lines in said.items():
        records = between.get((name, min(lines), False), Sums())
        for line, figures in lines.items():
            agreed = [_check(found, trailer, records, (name, line), *one) for one in figures]
            found.add(name, line, list(filter(None, agreed)))
    return found


def _check(
    found: Trailers, trailer: Trailer, records: Sums, at: tuple[str, int], column: DeclaredColumn | None, text: str
) -> str | None:
    """Holds one figure against the records, and names it if they agree."""
    where, number = f"line {at[1]} of {at[0]}", figure(text)
    if number is None:
        raise Refusal(f"{where} has no number where the contract's `trailer` has {column.name if column else 'rows'}")
    if column is None:
        if records.count + trailer.also_counts not in number.values:
            found.wrong_counts.append(wrong_count(records.count, max(number.values) - trailer.also_counts, where))
            return None
        found.vouch(at[0], RECORDS, records.count)
        return RECORDS
    values = [one if re.search("[.,]", text) else one.scaleb(-trailer.implied_decimals) for one in number.values]
    if not agrees(column, total := records.totals.get(column.slot, Decimal(0)), values):
        found.wrong_totals.append(wrong_total(column, total, values[0] if len(values) == 1 else text, where))
        return None
    found.vouch(at[0], column.name, total)
    return column.name


def _form(contract: Contract, line: str) -> tuple[re.Pattern[str], list[DeclaredColumn | None]]:
    """Gives a line's pattern, and the column that each of its groups totals. None is the count."""
    pattern, columns, pieces = "", list[DeclaredColumn | None](), PLACEHOLDER.split(line.rstrip(",;|\t "))
    delimiters = f",;|\t{contract.terms.delimiter or ''}"
    for text, name, width in zip(pieces[::3], [*pieces[1::3], None], [*pieces[2::3], None], strict=True):
        pattern += "".join(f"[{GAP}{re.escape(char)}] *" if char in delimiters else re.escape(char) for char in text)
        if name:
            columns.append(None if name == "rows" else contract.column(name))
            pattern += f"([^{GAP}]{{{width}}})" if width else f"([^{GAP}]+?)"
        elif name is not None:
            pattern += f".{{{width}}}" if width else ".*?"
    if wrong := [column.name for column in columns if column and not is_numeric(column.type)]:
        raise UsageError(f"The contract of {contract.dataset}: `trailer` totals {wrong[0]}, which is not a number.")
    return re.compile(pattern), columns
