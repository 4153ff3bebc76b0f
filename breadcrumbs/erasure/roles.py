"""Finds the part that one dataset has in each column of a model.

A dataset may have several roles in one row, as when customers are joined once as the payer and once as the payee.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from breadcrumbs.sql.analysis.column_edges import DIRECT, EdgeFinder, Edges
from breadcrumbs.sql.steps import Expr, Field, Join, Reference, Scan, Step, Window, walk
from breadcrumbs.sql.steps.expression import Part
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.ledger.builds import Record

OPTIONAL, END = "?", "\0"  # in a role's text


@dataclass(frozen=True)
class SourceColumn:
    """A source column that a value is made from."""

    dataset: str
    column: str
    role: str = ""  # the way by which it came
    is_unchanged: bool = True
    is_pii: bool = False

    @property
    def is_optional(self) -> bool:
        """Whether the model would have the row without it, since it comes by an outer join."""
        return OPTIONAL in self.role


UNKNOWN = SourceColumn("", "", is_unchanged=False)
Origins = dict[str, frozenset[SourceColumn]]  # by a column's name, in lower case


def origins(builds: Builds, record: Record, known: dict[str, Origins]) -> Origins:
    if record.key not in known:
        known[record.key] = {}  # an incremental model may read itself
        known[record.key] = _origins(builds, record, known)
    return known[record.key]


def _origins(builds: Builds, record: Record, known: dict[str, Origins]) -> Origins:
    names = [column.name.lower() for column in record.columns]
    if record.kind in ("source", "seed"):
        return {name: frozenset({SourceColumn(record.name, name, is_pii=name in record.pii)}) for name in names}
    inputs = {read.name: origins(builds, read, known) for read in builds.inputs(record)}
    query = builds.query(record.afresh) if record.sql else None
    if query is None or query.output is None:
        every = (one for read in inputs.values() for found in read.values() for one in found)
        return dict.fromkeys(names, frozenset({UNKNOWN, *(replace(one, is_unchanged=False) for one in every)}))
    finder = _RoleFinder(query.output.step)

    def of(field: Field) -> Iterator[SourceColumn]:
        for edge in (edge for edge in finder.field(field) if edge.type == DIRECT):
            role, _, table = edge.table.rpartition(END)
            for one in inputs.get(table, {}).get(edge.column.lower(), [UNKNOWN]):
                is_unchanged = one.is_unchanged and edge.subtype == "IDENTITY"
                yield replace(one, role=role + END + one.role, is_unchanged=is_unchanged)

    found = {name.lower(): frozenset(of(f)) for name, f in zip(query.columns, query.output.fields, strict=True)}
    return {name: found.get(name, frozenset()) for name in names}


class _RoleFinder(EdgeFinder):
    """Finds column edges, each marked with the steps that tell one use of its table from another, or a window's."""

    def __init__(self, root: Step) -> None:
        super().__init__(root)
        self._numbers = {step: n for n, step in enumerate(walk(root))}
        sides = {"left": [1], "right": [0], "full": [0, 1]}
        joins = (step for step in self._numbers if isinstance(step, Join))
        self._optional = {one for join in joins for n in sides.get(join.kind, ()) for one in _below(join.inputs[n])}

    def value(self, part: Part, path: tuple[str, ...] = ()) -> Edges:
        match part:
            # A key is sought by its text, which this cast keeps.
            case Expr(parts=("CAST(", inner, " AS TEXT)" | " AS VARCHAR)" | " AS STRING)")):
                return self.value(inner, path)
        return super().value(part, path)

    def _defined(self, field: Field, step: Step, path: tuple[str, ...]) -> Edges:
        edges = super()._defined(field, step, path)
        if not isinstance(step, Scan | Reference | Window):
            return edges
        mark = f"{self._numbers[step]}{OPTIONAL * (step in self._optional)}{END}"
        return frozenset(edge._replace(table=mark + edge.table) for edge in edges)


def _below(step: Step) -> list[Step]:
    """Lists a step and those under it. It stops at a CTE, which has other uses."""
    return [step, *(one for inner in step.inputs for one in _below(inner))]
