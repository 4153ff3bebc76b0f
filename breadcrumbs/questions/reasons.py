"""Declares a reason why a row is missing, and runs the small queries that an inquiry into one needs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from breadcrumbs.questions.conditions import Conditions, constant_side, fixes_a_field
from breadcrumbs.questions.shown_fields import names_of, tied_to_pii
from breadcrumbs.questions.sides import Side
from breadcrumbs.rows import WHOLE, Fetcher, Found, Gap, Value
from breadcrumbs.sql.steps import Field, Filter, Projection, Step, Values, sql

EXAMPLES = 3  # rows that are named for each cause


@dataclass(frozen=True)
class Reason:
    """One way in which rows were lost, and where."""

    kind: str
    model: str | None  # None where the row was lost before any model
    step: str
    detail: str
    dataset: str | None = None
    key: dict[str, object] | None = None
    snapshot: str | None = None
    file: str | None = None
    line: int | None = None
    predicate: str | None = None
    values: dict[str, object] = field(default_factory=dict)  # of what the predicate reads
    rows: int = 1  # that were lost in this way; a few of them are named

    @property
    def loss(self) -> str:
        """Names the row and the place, however they are worded."""
        return repr((self.kind, self.model, self.step, self.dataset, self.key, self.file, self.line))


class Inquiry:
    """The side, gaps and small queries of one `why-missing`."""

    def __init__(self, side: Side) -> None:
        self.side, self.state, self.mask = side, side.state, side.state.workspace.mask
        self.warehouse, self.builds = side.state.warehouse, side.state.builds
        self.fetcher = Fetcher(self.warehouse)
        self.gaps: list[Gap] = []
        self.corrections: list[Reason] = []  # later records of the blamed source rows, which are in quarantine
        self.doubts: list[tuple[str, Reason]] = []  # lost before a model's join, and meeting part of the predicate
        self.partners: list[tuple[str, Step, Conditions]] = []  # sought in a model's step, and lost in some model

    @contextmanager
    def beside_the_point(self) -> Iterator[None]:
        """Keeps only the gaps that show a difference, for a search that the answer does not rest on."""
        before = len(self.gaps)
        yield
        self.gaps[before:] = [gap for gap in self.gaps[before:] if gap.differs]

    def gap(self, model: str, reason: str, *, step: str = WHOLE, differs: bool = False) -> None:
        self.gaps.append(Gap(model, step, reason, differs))

    def has_rows(self, step: Step, tests: Conditions = ()) -> bool:
        one = Field("one", type="integer")
        return bool(self.fetcher.fetch(Projection(Filter(step, tuple(tests)), {one: sql("1")}), [one], limit=1))

    def examples(self, step: Step, fields: Iterable[Field]) -> list[Found]:
        """Gives the first few rows, in an order that stays the same."""
        wanted = list(dict.fromkeys(fields))
        return self.fetcher.fetch(step, wanted, wanted, EXAMPLES) if wanted else [{}]

    def hidden(self, rows: Step, tests: Conditions = ()) -> set[Field]:
        """Gives the fields to mask although they are not marked."""
        return tied_to_pii(rows, tests) if self.mask.is_on else set()

    def values(
        self, row: Mapping[Field, Value], fields: Sequence[Field], rows: Step | None = None, on: Conditions = ()
    ) -> dict[str, object]:
        """Names the values of one of the `rows`, which was to be joined `on` those conditions."""
        hidden = self.hidden(rows, on) if rows else set()
        found = {f: row[f].python if f.type else self.mask.computed(row[f].python) for f in fields}
        return {name: self.mask.value(found[f], f.pii or f in hidden) for f, name in names_of(fields, rows).items()}

    def fixed_values(self, tests: Conditions) -> dict[str, object]:
        """Names the values that conditions such as `id = 7` ask for."""
        constants = {test.fields[0]: constant_side(test) for test in tests if fixes_a_field(test)}
        if not constants:
            return {}
        asked = {Field(f.name, f.pii): constant for f, constant in constants.items()}
        [row] = self.fetcher.fetch(Projection(Values(), asked), list(asked))
        return self.values(row, list(asked))


def worded(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name} is empty" if value is None else f"{name} = {value}" for name, value in values.items())
