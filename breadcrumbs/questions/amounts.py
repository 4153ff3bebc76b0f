"""Tells the columns of a close that are amounts from those that are ids or ratios, and totals them."""

import re
from collections.abc import Iterable, Mapping, Sequence

from breadcrumbs.engines import Warehouse
from breadcrumbs.questions.bridge import is_amount
from breadcrumbs.questions.ratio import ratio_of
from breadcrumbs.sql.analysis.column_edges import DIRECT
from breadcrumbs.sql.sameness import FLOAT, INTEGER
from breadcrumbs.sql.text import Column
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.checksums import NUMBER
from breadcrumbs.state.catalog.sealed_checksums import canonical_text
from breadcrumbs.state.ledger.builds import Record

LABEL = re.compile(r"(^|_)(id|key|sk|no|nr|number|code|year|zip)$", re.IGNORECASE)
Place = tuple[str, str]  # a model's or a source's name, and a column in lower case


def find_amounts(builds: Builds, records: Sequence[Record]) -> dict[Place, list[Place]]:
    """Gives each amount among these tables' columns, with the amounts that feed it.

    An amount is a sum or a count, a number that goes into a sum, or a fraction that is delivered, or that is made of
    amounts on its row without being their ratio.
    """
    numbers = {(one.name, c.name.lower()): c for one in records for c in one.columns if NUMBER.match(c.type)}
    queries = {one.name: (builds.query(one).output, builds.edges(one)) for one in records if one.sql}
    steps = {name: output for name, (output, _) in queries.items() if output}
    edges = {place: queries[place[0]][1].of(place[1]) if place[0] in steps else frozenset() for place in numbers}
    feeds = {
        place: sorted({(e.table, e.column.lower()) for e in edges[place] if e.type == DIRECT} & numbers.keys())
        for place in numbers
    }
    counts = {place for place in numbers if is_amount(steps, *place)}
    found = _reach({place for place in counts if is_amount(steps, *place, calls=("sum",))}, feeds) | counts

    def is_one(place: Place) -> bool:
        if place in found or LABEL.search(place[1]) or ratio_of(steps, *place):
            return place in found
        subtypes = {edge.subtype for edge in edges[place] if edge.type == DIRECT}
        is_whole = INTEGER.fullmatch(type_ := numbers[place].type) or re.search(r"(, ?0|\(\d+)\)$", type_)
        if place[0] not in steps:
            return not is_whole
        may_be = subtypes == {"IDENTITY"} or not (is_whole or "AGGREGATION" in subtypes)
        return may_be and any(is_one(fed) for fed in feeds[place] if fed[0] != place[0])

    amounts = {place for place in numbers if is_one(place)}
    return {place: [fed for fed in feeds[place] if fed in amounts] for place in numbers if place in amounts}


def _reach(starts: Iterable[Place], feeds: Mapping[Place, list[Place]]) -> set[Place]:
    found, waiting = set(), list(starts)
    while waiting:
        if (place := waiting.pop()) not in found:
            found.add(place)
            waiting += feeds[place]
    return found


def totals_of(warehouse: Warehouse, native_table: str, columns: Sequence[Column]) -> list[str | None]:
    """Adds up columns exactly, so alike on every engine: floating-point numbers each to nine decimals.

    A column with a number that is not finite, or is too large for that, has no total.
    """
    sums, texts = [], []
    for n, column in enumerate(columns):
        value, odd = warehouse.quote(column.name), "null"
        if FLOAT.fullmatch(column.type):
            is_plain, text = f"abs({value}) < 1e17", canonical_text(warehouse, column)
            value = f"case when {is_plain} then cast({text} as decimal(38, 9)) end"
            odd = f"case when not {is_plain} then 1 end"
        sums.append(f"sum({value}) as s{n}, count({odd}) as odd{n}")
        total = canonical_text(warehouse, Column(f"s{n}", "numeric"))
        texts.append(f"case when odd{n} = 0 then coalesce({total}, '0') end as t{n}")
    if not columns:
        return []
    with warehouse.settings.printing_alike(in_utc=False):
        [row] = warehouse.run(
            f"select {', '.join(texts)} from (select {', '.join(sums)} from {native_table} as t) as s"
        )
    return list(row.values())
