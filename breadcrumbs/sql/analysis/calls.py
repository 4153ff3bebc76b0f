"""Says which rows an aggregate or a window function reads, and where their order decides its value."""

from breadcrumbs.sql.steps import Call, Expr, Field, Sort, Step, Window, sql, walk
from breadcrumbs.sql.steps.binding.functions import unsteady_call
from breadcrumbs.sql.steps.tree import bare

PICKS = ("lag", "lead", "first_value", "last_value", "nth_value", "first", "last")
RANKS = ("row_number", "rank", "dense_rank", "rank_dense", "ntile", "percent_rank", "cume_dist")
ANY_ORDER = ("list", "array_agg", "collect_list", "collect_set", "string_agg", "group_concat", "listagg")
ANY_ROW = ("any_value", "arbitrary", "first", "last", "first_value", "last_value")
KEEP_NULLS = ("list", "array_agg", "first", "last", "first_value", "last_value", "arbitrary")


def counted(found: Call) -> tuple[tuple[Expr, ...], tuple[Expr, ...]]:
    """Gives the values that an aggregate reads, and the conditions for a row to count."""
    values = tuple(argument for argument in found.arguments if argument.fields or argument.subqueries)
    keeps_nulls = found.name in KEEP_NULLS and not found.ignore_nulls
    present = () if keeps_nulls else tuple(sql("({}) is not null", value) for value in values)
    return values, (*([found.filter] if found.filter else []), *present)


def counts_rows(window: Call) -> bool:
    """Says whether a window's frame goes by position, so that it depends on the order among ties."""
    frame = window.over.frame.label() if window.over and window.over.frame else ""
    whole = "unbounded preceding and unbounded following" in frame
    return (frame.startswith("rows") and not whole) or "exclude current" in frame or "exclude ties" in frame


def sees_ties(window: Call) -> bool:
    return window.name in (*PICKS, "row_number", "ntile") or counts_rows(window)


def unsteady(dialect: str, expr: Expr) -> str | None:
    """Names a function in the expression, or in a subquery of it, that may give another value when run again."""
    inner = (e for sub in expr.subqueries for step in walk(sub.output.step) for e in step.expressions)
    texts = (leaf for each in (expr, *inner) for leaf in each.leaves() if isinstance(leaf, str))
    return unsteady_call(dialect, " ".join(texts))


def tie_keys(step: Step, result: Field | None) -> list[Expr]:
    """Lists what orders a window's rows or a `distinct on`'s: the partition or groups, then the sort keys."""
    if isinstance(step, Window) and result and (over := step.calls[result].over):
        return [*over.partition, *(key.expr for key in over.order)]
    if isinstance(step, Sort) and step.distinct_on:
        return [*bare(step.distinct_on), *(key.expr for key in step.keys)]
    return []
