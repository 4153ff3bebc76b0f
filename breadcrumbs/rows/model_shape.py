"""Works out the columns by which a stored model's rows can be found again in its SQL."""

from collections.abc import Collection

from breadcrumbs.rows.block import Block
from breadcrumbs.sql.analysis.calls import ANY_ORDER, ANY_ROW, sees_ties, unsteady
from breadcrumbs.sql.analysis.prepare import prepare
from breadcrumbs.sql.sameness import FLOAT
from breadcrumbs.sql.steps import Aggregate, Field, Filter, Projection, Query, Sort, Step, Table, Window
from breadcrumbs.sql.steps.walk import made_of

EXACT = ("count", "min", "max", "grouping", "rank", "dense_rank")


class ModelShape:
    """The columns that identify a stored model's rows within its SQL."""

    def __init__(self, table: Table, query: Query) -> None:
        assert query.output is not None
        self.dialect = query.dialect
        self.block = Block(prepare(query.output.step), table.name)
        computed = query.output.by_name
        self.fields = {c.name: computed[c.name.lower()] for c in table.columns if c.name.lower() in computed}
        self._known: dict[tuple[Field, bool], bool] = {}
        floats = {column.name for column in table.columns if FLOAT.search(column.type)}
        # These may come out otherwise when computed again, so no row is looked for by them.
        self.shaky = {name for name, f in self.fields.items() if self._is_shaky(f, name in floats)}
        self.grouping = _last_grouping(self.block.root)
        self.key = self._natural_key()

    def _natural_key(self) -> dict[str, Field] | None:
        """Finds the columns that hold the last grouping's keys, if all of them are there."""
        if self.grouping is None or self.grouping.sets:
            return None
        shown = {self.block.source_of(f): name for name, f in self.fields.items() if name not in self.shaky}
        return {shown[key]: key for key in self.grouping.keys} if shown.keys() >= self.grouping.keys.keys() else None

    def identity(self, read: Collection[str]) -> tuple[list[str], bool]:
        """Chooses columns that tell apart all rows that the `read` ones do, and says whether that is certain."""
        if self.key is not None:
            return list(self.key), True
        steady = [name for name in self.fields if name not in self.shaky]
        return ([name for name in steady if name in read], True) if set(read) <= set(steady) else (steady, False)

    def _is_shaky(self, field: Field, is_float: bool) -> bool:
        if (field, is_float) not in self._known:
            self._known[field, is_float] = self._judge(field, is_float)
        return self._known[field, is_float]

    def _judge(self, field: Field, is_float: bool) -> bool:
        step = self.block.all_origins[field]
        if isinstance(step, Aggregate | Window) and (found := step.calls.get(field)):
            left_open = (found.name in (*ANY_ORDER, *ANY_ROW) and not found.order) or (found.over and sees_ties(found))
            if left_open or (is_float and found.name not in EXACT):
                return True
        for expr in made_of(step, field):
            read = (*expr.fields, *expr.results)
            if (not expr.field and unsteady(self.dialect, expr)) or any(self._is_shaky(f, is_float) for f in read):
                return True
        return False


def _last_grouping(step: Step) -> Aggregate | None:
    while isinstance(step, Sort | Projection | Filter | Window):
        step = step.input
    return step if isinstance(step, Aggregate) else None
