"""Says of the fields that a reason shows what to call them, and which give a personal value away."""

from collections import Counter
from collections.abc import Iterator, Sequence

from breadcrumbs.questions.conditions import Conditions
from breadcrumbs.sql.steps import Expr, Field, Filter, Join, Reference, Scan, Step, walk
from breadcrumbs.sql.steps.walk import defining_steps, made_of


def names_of(fields: Sequence[Field], rows: Step | None) -> dict[Field, str]:
    """Names each field. Those that share a name get their table's before it, and in a self-join a number too."""
    shared = Counter(f.name for f in dict.fromkeys(fields))
    origins = defining_steps(rows) if rows else {}
    names, seen = {}, Counter[str]()
    for f in dict.fromkeys(fields):
        table = _table_of(f, origins) if shared[f.name] > 1 else None
        name = f"{table}.{f.name}" if table else f.name
        seen[name] += 1
        names[f] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return names


def _table_of(f: Field, origins: dict[Field, Step]) -> str | None:
    step = origins.get(f)
    if isinstance(step, Scan | Reference):
        return step.summary[0]
    copied = [expr.field for expr in made_of(step, f)] if step else []
    return _table_of(copied[0], origins) if len(copied) == 1 and copied[0] else None


def tied_to_pii(rows: Step, tests: Conditions = ()) -> set[Field]:
    """Gives the fields that a join, a filter or one of `tests` compares with a personal value, and their copies."""
    steps = list(walk(rows))
    conditions = [*tests, *(test for step in steps if isinstance(step, Join | Filter) for test in step.conditions)]
    comparisons = [one for test in conditions for one in _comparisons(test)]
    links = [{*one.fields, *one.results} for one in comparisons]
    found = {f for link in links if any(f.pii for f in link) for f in link}
    made = [
        (f, expr) for step in steps if not isinstance(step, Scan) for f in step.defined for expr in made_of(step, f)
    ]
    while True:
        more = {f for link in links if link & found for f in link}
        more |= {f for f, expr in made if found.intersection(expr.fields)}
        more |= {read for f, expr in made if f in found for read in expr.fields}
        if more <= found:
            return found
        found |= more


def _comparisons(test: Expr) -> Iterator[Expr]:
    if not test.separate:
        yield test
        return
    for part in test.parts:
        yield from _comparisons(part) if isinstance(part, Expr) else ()
