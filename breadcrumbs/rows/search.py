"""Plans and fetches the rows that an explanation looks up, and notes a gap where they may not be the build's."""

from functools import cache

from breadcrumbs.engines import Warehouse
from breadcrumbs.rows.fetcher import Fetcher
from breadcrumbs.rows.gaps import DIFFERS, NOT_FOUND, Gap, step_name
from breadcrumbs.rows.look_up_inputs import Lookup
from breadcrumbs.rows.model_shape import ModelShape
from breadcrumbs.rows.origin import Origin, Origins
from breadcrumbs.rows.plan_reads import ReadPlan
from breadcrumbs.rows.selection import Rows, Selection
from breadcrumbs.sql.analysis.calls import PICKS, counts_rows, tie_keys
from breadcrumbs.sql.steps import Aggregate, Expr, Filter, Join, Projection, Scan, Sort, SortKey, Step, Window, walk
from breadcrumbs.sql.steps.expression import all_same
from breadcrumbs.sql.steps.tree import bare

MOST_COPIED = 10_000


class Search(Fetcher):
    """A fetcher that also knows where each table's rows come from, and collects one explanation's gaps."""

    def __init__(self, warehouse: Warehouse, origins: Origins, with_context: bool = False) -> None:
        super().__init__(warehouse)
        self.origins: Origins = cache(origins)
        self.shape = cache(_shape)
        self.with_context = with_context
        self.gaps: dict[Gap, None] = {}
        self._limits_seen: set[Step] = set()

    def gap(self, model: str, step: Step | str, reason: str) -> None:
        name = step if isinstance(step, str) else step_name(step)
        self.gaps[Gap(model, name, reason, reason in (NOT_FOUND, DIFFERS))] = None

    def is_source(self, step: Step | None) -> bool:
        return isinstance(step, Scan) and self.origins(step.table).source is not None

    def plan(self, lookup: Lookup, shows_context: bool = False) -> ReadPlan:
        """Works out what to read from the lookup's rows. With `shows_context`, also the values that chose them."""
        matched = [*(theirs for theirs, _ in lookup.pairs), *lookup.also_read]
        plan = ReadPlan(lookup.block, lookup.wants, matched, self.dialect, self.origins, self.shape, self.with_context)
        plan.need(lookup.block.root.outer)
        plan.order = [SortKey(Expr((plan.field_for(key.expr),)), key.direction) for key in lookup.order]
        if shows_context:
            visible = set(lookup.rows.fields)
            deciding = (f for step in lookup.block.deciding for expr in step.expressions for f in expr.fields)
            plan.need(f for f in deciding if f in visible)
        for step, reason in plan.gaps:
            self.gap(lookup.block.model, step, reason)
        return plan

    def keep(self, lookup: Lookup, plan: ReadPlan) -> Rows:
        """Stores the lookup's rows, with only what the plan needs of them, and checks them for ties."""
        # Many rows of one source are quicker to scan again than to copy.
        first, *more = (step for step in walk(lookup.rows) if not isinstance(step, Filter | Projection))
        one_scan = not more and self.is_source(first)
        step = plan.over(lookup.rows)
        rows = Rows(self, plan, self.store(step, list(plan.needed), MOST_COPIED if one_scan else None))
        self.check_ties(rows)
        for want, term in plan.terms.items():
            if want.one_per is not None and self.repeats(rows.when(term.when).step, bare(want.one_per)):
                self.gap(plan.block.model, want.of.name if want.of else "", "several rows could have given the value")
        return rows

    def check_ties(self, selected: Selection) -> None:
        """Notes a gap where the SQL leaves an order open, since the build may have settled it otherwise."""
        model = selected.plan.block.model
        for step, result in selected.plan.tied:
            keys, below = tie_keys(step, result), step.inputs[0]
            if isinstance(step, Sort) and step.limit and self._limit_cuts_ties(selected, step):
                self.gap(model, step, "the limit falls among rows that its order leaves tied")
            if isinstance(step, Sort) and not step.distinct_on:
                continue
            narrowing = keys
            if isinstance(step, Window) and result and (found := step.calls[result]).over:
                narrowing = list(found.over.partition) if found.name in PICKS or counts_rows(found) else keys
            near = selected.narrow(below, [(expr, selected.plan.field_for(expr)) for expr in narrowing])
            if self.repeats(near, [*keys, *bare(below.outer)]):
                self.gap(model, f"window:{result.name}" if result else step, "its order leaves rows tied")

    def _limit_cuts_ties(self, selected: Selection, step: Sort) -> bool:
        if step in self._limits_seen and not step.outer:
            return False
        self._limits_seen.add(step)
        keys = {f.renamed(): f for key in step.keys if (f := key.expr.field)}
        tests = all_same((theirs, own) for own, theirs in keys.items())
        candidates = Sort(step.input, step.keys, None, step.distinct_on) if step.distinct_on else step.input
        as_good = Join(candidates, Aggregate(step, keys, {}), "semi", tests)
        tied, taken = (self.count(selected.narrow(rows, ()) if step.outer else rows) for rows in (as_good, step))
        return tied > taken


def _shape(origin: Origin) -> ModelShape:
    assert origin.query is not None
    return ModelShape(origin.table, origin.query)
