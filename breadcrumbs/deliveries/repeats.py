"""Writes the SQL that settles between several records of one key in a delivery."""

import re
from collections.abc import Sequence

from breadcrumbs.sql.text import literal
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.state.history.ordering import cannot_be_sorted, has_order, order_terms
from breadcrumbs.state.history.store import count_of, exact_slots, same

OTHER_VALUES = "another record has the same key and other values"


def claims(contract: Contract, rows: str) -> str:
    """Gives the judged rows that speak for their key. In an ordered feed, one that the filter drops does too."""
    dropped = ", 'dropped'" if contract.terms.order_by else ""
    return f"(select * from {rows} as j where verdict in ('good', 'bad'{dropped}) and whole and keyed)"


def overruled(contract: Contract, rows: str, files: Sequence[str]) -> str:
    """Gives a query for `seq`, `verdict` and `clash` of the records whose verdict another record changes."""
    slots, all_claims = [field.slot for field in contract.key_fields], claims(contract, rows)
    keys, alike = ", ".join(slots), f"partition by verdict, verb, {exact_slots(contract.columns)}"
    repeated = f"(select {keys} from {all_claims} as c group by {keys} having count(*) > 1)"
    rivals = f"{all_claims} as c semi join {repeated} as r on {same(slots, 'c', 'r')}"
    copies = f"count(*) over ({alike}) as copies, row_number() over ({alike} order by seq) as nth"
    if not contract.terms.order_by:
        advice = "; if they are changes that follow each other, set `order_by`" * (contract.terms.mode == "changes")
        return (
            f"select seq, 'bad' as verdict, case when copies < claims then {literal(OTHER_VALUES + advice)} "
            f"else 'repeats an earlier record' end as clash from (select seq, count(*) over (partition by {keys}) "
            f"as claims, {copies} from {rivals}) as ranked where copies < claims or nth > 1"
        )
    terms = [*order_terms(contract), *([*_file_order(files), "line"] if contract.orders_by_line else [])]
    unsorted = (cannot_be_sorted(field.slot) for field in contract.order_fields if field.type == "varchar")
    unordered = " or ".join([f"not {has_order(contract)}", *unsorted])
    ranked = (
        f"select seq, verdict, rank() over (partition by {keys} order by {', '.join(f'{one} desc' for one in terms)}) "
        f"as age, count(*) over (partition by {', '.join([keys, *terms])}) as tied, {copies}, "
        f"{count_of(unordered)} over (partition by {keys}) as unordered from {rivals}"
    )
    is_tie = "false" if contract.orders_by_line else "copies < tied"
    is_spare = "age > 1" if contract.orders_by_line else "age > 1 or nth > 1"
    clash = (
        "case when unordered > 0 then 'its key has several changes, and one has no value to be ordered by' "
        f"when age = 1 and {is_tie} then '{OTHER_VALUES}, at the same place in the order; add `line` to `order_by`' end"
    )
    return (
        "select seq, case when clash is null then 'superseded' else 'bad' end as verdict, clash "
        f"from (select *, {clash} as clash from ({ranked}) as ranked) as ranked "
        f"where clash is not null or (verdict <> 'bad' and ({is_spare}))"
    )


def _file_order(files: Sequence[str]) -> list[str]:
    """Orders parts by name, with `part-2` before `part-10`."""
    ordered = sorted(files, key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(30), name))
    places = " ".join(f"when {literal(name)} then {place}" for place, name in enumerate(ordered))
    return [f"case file {places} end"] if len(files) > 1 else []
