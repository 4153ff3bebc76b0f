"""Records how a delivery was read, and gathers from that what a dataset's deliveries have shown of their sender."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from breadcrumbs.state.ledger.journal import Delivery

POINT, COMMA, DAY_FIRST, MONTH_FIRST = MARKS_AND_ORDERS = ("decimal point", "decimal comma", "day first", "month first")
MARKS, ORDERS = MARKS_AND_ORDERS[:2], MARKS_AND_ORDERS[2:]
EITHER = "either"  # the evidence conflicts, so a value that fits both sides is not read


@dataclass(frozen=True)
class Reading:
    """What was decided of a delivery as a whole. Reading its kept copy again follows this, not today's evidence.

    Columns are named in lower case. It holds no value of a record.
    """

    is_literal: bool = False  # formats 1 and 2 know no trailers, currencies or merged cells, and remember nothing
    sides: dict[str, str] = field(default_factory=dict)  # by column: its decimal mark, or its order of day and month
    assumed: list[str] = field(default_factory=list)  # columns that were read with a point, though nothing proved it
    currencies: dict[str, str] = field(default_factory=dict)  # by column; `either` where there were several
    is_contrary: bool = False  # it was held for differing from earlier deliveries in those
    trailers: dict[str, list[int]] = field(default_factory=dict)  # lines, by file
    is_unclosed: bool = False  # none of those ends its file or totals it
    doubted: dict[str, list[int]] = field(default_factory=dict)  # lines that are in quarantine as possible trailers
    control: dict[str, str] = field(default_factory=dict)  # the sender's count and totals that it was held against
    order_by: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, delivery: Delivery) -> "Reading":
        return cls(**delivery.reading) if delivery.reading else cls(is_literal=True)

    @property
    def recorded(self) -> dict[str, object]:
        return {name: value for name, value in asdict(self).items() if value or name == "is_literal"}


class Habits:
    """What a dataset's loaded deliveries have shown: each spelling and currency, with a delivery that had it."""

    def __init__(self, readings: Iterable[tuple[str, Reading]] = ()) -> None:
        self.sides: dict[str, dict[str, str]] = {}  # column -> side -> tag
        self.currencies: dict[str, dict[str, str]] = {}
        self.assumed: dict[str, str] = {}  # column -> tag
        self.with_trailers = 0  # how many of the latest in a row
        for tag, reading in readings:
            for known, shown in ((self.sides, reading.sides), (self.currencies, reading.currencies)):
                for column, value in shown.items():
                    if value != EITHER:
                        known.setdefault(column, {})[value] = tag
            self.assumed |= dict.fromkeys(reading.assumed, tag)
            self.with_trailers = self.with_trailers + 1 if reading.trailers and not reading.is_unclosed else 0

    @classmethod
    def of(cls, tags: Iterable[Delivery], but: str | None = None) -> "Habits":
        """Gathers them from the deliveries that stand. `but` is one that is about to be replaced."""
        return cls((one.tag, Reading.of(one)) for one in standing(tags) if one.tag != but)

    def proved(self, pair: tuple[str, ...], column: str | None = None) -> dict[str, str]:
        """Gives those of two sides that a column has had, or else that any has, each with a tag."""
        known = self.sides.values() if column is None else [self.sides.get(column, {})]
        return {side: tag for sides in known for side, tag in sides.items() if side in pair}

    def unsettle(self, reading: Reading) -> bool:
        """Whether a delivery would be read otherwise now, or be held for its spelling where it was not."""
        is_misread = bool(reading.assumed) and COMMA in self.proved(MARKS)
        return is_misread or (not reading.is_contrary and bool(self.contradictions(reading)))

    def contradictions(self, reading: Reading) -> list[str]:
        """Says where a delivery is spelt otherwise than the dataset is, as reasons to hold it."""
        found = {}
        for column, side in reading.sides.items():
            pair, setting = (MARKS, "decimal_mark") if side in MARKS else (ORDERS, "date_format")
            known = self.proved(pair, column) or self.proved(pair)
            guessed = self.assumed.get(column) or (not known and next(iter(self.assumed.values()), None))
            if side == COMMA and guessed and side not in known:
                found[setting] = (
                    f"{column} has a decimal comma, and {guessed} was read with a decimal point, which nothing proved. "
                    f"Set `decimal_mark`, and `reload` this delivery and any that was misread"
                )
            elif side != EITHER and known and side not in known:
                [(other, tag)] = known.items()
                found[setting] = (
                    f"{column} is written with the {side}, and {tag} with the {other}. Accept this if the sender has "
                    f"changed, and then set `{setting}`"
                )
        for column, currency in reading.currencies.items():
            if currency != EITHER and (known := self.currencies.get(column, {})) and currency not in known:
                other, tag = list(known.items())[-1]
                found[f"currency of {column}"] = (
                    f"{column} is in {currency}, and in {tag} it is in {other}. If another column names the currency, "
                    "set `mixed_currencies: true`"
                )
        return list(found.values())


def standing(tags: Iterable[Delivery]) -> list[Delivery]:
    """Lists the loaded deliveries that were neither loaded again nor named as replaced."""
    given = {one.tag: one for one in tags if one.kind == "delivery"}
    replaced = set()
    for one in reversed(given.values()):
        if one.status == "loaded" or one.tag in replaced:
            replaced.add(one.replaces)
    return [one for one in given.values() if one.status == "loaded" and one.tag not in replaced]
