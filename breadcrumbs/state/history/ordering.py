"""Finds the changes that came after a newer one to their key, by a contract's `order_by`.

Such a change is stored like any other and has no say in the timeline. So it has one again if the newer is withdrawn.
"""

from collections.abc import Sequence

from breadcrumbs.sql.text import literal
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.state.history.mentions import said
from breadcrumbs.state.history.store import Applied, Store, balanced, count_of, listed
from breadcrumbs.state.ledger.journal import Delivery

MOMENT = r"^\d{4}[/.-]\d\d[/.-]\d\d([T ]\d\d:\d\d(:\d\d([.]\d+)?)? ?(Z|UTC|[+]00(:?00)?)?)?$"
# Whether `1.10` follows `1.9`, or `01/02` follows `31/01`, depends on a type that text does not have.
NEEDS_A_TYPE = (
    r"^-\d|^\d+[.,]\d+$|[T ]\d\d?:\d\d|:\d\d ?[AaPp][Mm]$|^\d\d?/\d\d?/(\d\d){1,2}$|^\d\d?[.]\d\d?[.](19|20)\d\d$|"
    r"^\d\d[.-]\d\d[.-](\d\d){1,2}$|^\d\d?[ -][A-Za-z]{3,9}[ -]\d\d|^[A-Za-z]{3,9} \d\d?,? \d{4}"
)
WIDEST = 64  # characters of one part of a position


def order_terms(contract: Contract, prefix: str = "") -> list[str]:
    """Gives SQL for what changes are sorted by."""
    slots = ((prefix + field.slot, field.type == "varchar") for field in contract.order_fields)
    return [_sortable(slot) if is_text else slot for slot, is_text in slots]


def _sortable(text: str) -> str:
    """Sorts text as a time in UTC, or as a log's position: by up to three parts, each a number in any base."""
    part = "[0-9A-Za-z]+"
    first, last = (f"coalesce(regexp_extract({text}, '({one})', 1), '')" for one in (f"^{part}", f"{part}$"))
    middle = f"regexp_replace({text}, '^{part}|{part}$|[^0-9A-Za-z]', '', 'g')"
    padded = " || ".join(f"lpad({one}, {WIDEST}, '0')" for one in (first, middle, last))
    return (
        f"case when regexp_matches({text}, '^[0-9A-Za-z]{{1,{WIDEST}}}$') then lpad({text}, {WIDEST}, '0') "
        f"when regexp_matches({text}, {literal(MOMENT)}) then rpad(regexp_replace({text}, '[^0-9]', '', 'g'), 30, '0') "
        f"else {padded} || {text} end"
    )


def cannot_be_sorted(text: str) -> str:
    return f"(regexp_matches({text}, {literal(NEEDS_A_TYPE)}) and not regexp_matches({text}, {literal(MOMENT)}))"


def has_order(contract: Contract, prefix: str = "") -> str:
    return balanced("and", [f"{prefix}{field.slot} is not null" for field in contract.order_fields] or ["true"])


def behind(store: Store, incoming: str, earlier: Sequence[Delivery]) -> str:
    """Gives a query for the `seq` of each incoming change that is older than one of the `earlier` deliveries'."""
    contract, test = store.contract, "false"
    for old, new in reversed(list(zip(order_terms(contract, "i."), order_terms(contract, "m."), strict=True))):
        test = f"({old} < {new} or {old} = {new} and {test})"
    slots = dict.fromkeys([*store.key_slots, *(field.slot for field in contract.order_fields)])
    mentions = said(store, earlier, store.versions(store.journal.position), slots)
    same_key = " and ".join(f"i.{slot} = m.{slot}" for slot in store.key_slots)  # some engines join on it far faster
    return (
        f"select distinct i.seq from {incoming} as i join {mentions} as m on "
        f"{store.same_key('i', 'm') if contract.terms.allow_empty_key else same_key} "
        f"where {has_order(contract, 'i.')} and {has_order(contract, 'm.')} and {test}"
    )


def outdated(store: Store, steps: Sequence[Applied], versions: str) -> str | None:
    """Gives SQL for `pos` and `sk` of the outdated mentions of `versions`, or None if there can be none.

    A delivery that was loaded without `order_by` stays as it was loaded.
    """
    contract = store.contract
    ordered = [one.recorded_in for one, _, _ in steps if one.reading.get("order_by")]
    if not (ordered and contract.order_fields):
        return None
    keys, slots = (
        ", ".join(store.key_slots),
        dict.fromkeys([*store.key_slots, *(f.slot for f in contract.order_fields)]),
    )
    rows = ", ".join(
        f"({listed([one.recorded_in, n, one.date, place, corrections])})"
        for n, (one, place, corrections) in enumerate(steps)
    )
    carrying = count_of("verb = 'carry'")
    statements = (
        f"select m.*, n, corrections, {carrying} over (partition by {keys}, dated, place order by n desc) "
        f"as carried_by from {said(store, [step.delivery for step in steps], versions, slots)} as m "
        f"join (values {rows}) as d (pos, n, dated, place, corrections) on d.pos = m.pos"
    )
    ranked = (
        f"select *, dense_rank() over (partition by {keys} order by {', '.join(order_terms(contract))}) as nth "
        f"from ({statements}) as s where verb <> 'carry' and carried_by >= corrections and {has_order(contract)}"
    )
    return (
        f"(select pos, sk from (select pos, sk, nth, max(nth) over (partition by {keys} order by n) as newest "
        f"from ({ranked}) as r) as r where nth < newest and pos in ({listed(ordered)}))"
    )
