"""Rewrites the conditions on a wanted row, so that they can be asked of the step below."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate

from breadcrumbs.sql.steps import Expr, Field, Filter, Join, Output, Scan, Step, Subquery, sql
from breadcrumbs.sql.steps.tree import NUMBER, Constant, Part

Conditions = Sequence[Expr]  # all must hold
CONSTANT = r"(-|date|timestamp|cast)?C(as[\w,]+)?"
EQUALS_CONSTANT = re.compile(f"F={CONSTANT}|{CONSTANT}=F")


def substituted(test: Expr, meanings: Mapping[Field, Part]) -> Expr | None:
    """Writes each field's meaning in its place. Gives None where a subquery reads such a field."""
    if any(f in meanings for asked in test.subqueries for f in asked.output.step.outer):
        return None

    def inner(expr: Expr) -> Expr:
        return Expr(tuple(map(part_for, expr.parts)), separate=expr.separate)

    def part_for(part: Part) -> Part:
        if isinstance(part, Field) and part in meanings:
            meaning = meanings[part]
            return sql("({})", meaning) if isinstance(meaning, Expr) and not meaning.field else meaning
        if isinstance(part, Subquery):
            return replace(part, operands=tuple(map(inner, part.operands)))
        return inner(part) if isinstance(part, Expr) else part

    return inner(test)


def pushed(tests: Conditions, meanings: Mapping[Field, Part], below: Step) -> dict[Expr, Expr]:
    """Gives each condition that can be asked of `below`, with its form there."""
    forms = ((test, substituted(test, meanings)) for test in tests)
    return {test: form for test, form in forms if form is not None and set(form.fields) <= set(below.fields)}


def computed_as(scan: Scan, output: Output) -> dict[Field, Field]:
    """Gives each of a stored model's fields the one that its SQL computes under the same name."""
    computed = output.by_name
    return {f: computed[name.lower()] for f, name in scan.columns.items() if name.lower() in computed}


def within(tests: Conditions, step: Step) -> list[Expr]:
    """Keeps the conditions that read this step's fields, and no others."""
    return [test for test in tests if test.fields and set(test.fields) <= set(step.fields)]


def labelled(tests: Conditions) -> str:
    """Writes conditions for people, without brackets around a single one."""
    text = " and ".join(test.label() for test in tests)
    while text.startswith("(") and text.endswith(")") and _stays_open(text):
        text = text[1:-1]
    return text


def _stays_open(text: str) -> bool:
    return all(accumulate((char == "(") - (char == ")") for char in text[:-1]))


def shape(test: Expr) -> str:
    """Writes a condition with F for a field, C for a constant and Q for a subquery, without spaces or brackets."""
    letters = {Field: "F", Constant: "C", Subquery: "Q"}

    def written(part: Part) -> str:
        if isinstance(part, Expr):
            return "".join(map(written, part.parts))
        return re.sub(r"[\s()]", "", NUMBER.sub("C", part.lower())) if isinstance(part, str) else letters[type(part)]

    return written(test)


def fixes_a_field(test: Expr) -> bool:
    return bool(EQUALS_CONSTANT.fullmatch(shape(test)))


def constant_side(test: Expr) -> Expr:
    """Gives the constant of a condition that fixes a field."""
    leaves = list(test.leaves())
    at = next(n for n, leaf in enumerate(leaves) if isinstance(leaf, str) and "=" in leaf)
    before, _, after = str(leaves[at]).partition("=")
    side = [after, *leaves[at + 1 :]] if shape(test).startswith("F") else [*leaves[:at], before]
    # Brackets around the whole condition are left half open.
    depth = sum(leaf.count("(") - leaf.count(")") for leaf in side if isinstance(leaf, str))
    return Expr(("(" * -depth, *side, ")" * depth))


def carried_over(tests: Conditions, join: Join, to: Step) -> list[Expr]:
    """Gives what `a = 1` on one side of `a = b` says of the other."""
    pairs = (test.fields for test in join.conditions if shape(test) == "F=F" and len(test.fields) == 2)
    equal = {one: other for pair in pairs for one, other in (pair, pair[::-1]) if other in to.fields}
    same_type = {one: other for one, other in equal.items() if one.type == other.type or not (one.type and other.type)}
    return list(pushed([test for test in tests if fixes_a_field(test)], same_type, to).values())


def with_comma_joins(step: Filter) -> Filter:
    """Moves each `a = b` of a `where` into the join without conditions whose sides it ties."""
    left = list(step.conditions)

    def tied(at: Step) -> Step:
        if not (isinstance(at, Join) and at.kind == "inner" and not at.lateral):
            return at
        join = at.with_inputs([tied(at.left), tied(at.right)])
        ties = [test for test in within(left, join) if shape(test) == "F=F" and not at.conditions]
        left[:] = [test for test in left if test not in ties]
        return replace(join, conditions=(*at.conditions, *ties))

    return replace(step, input=tied(step.input), conditions=tuple(left))


def constants_in(tests: Iterable[Expr]) -> list[str]:
    """Lists the constants as text, without their quotes."""
    leaves = [leaf for test in tests for leaf in test.leaves()]
    texts = [leaf.text for leaf in leaves if isinstance(leaf, Constant)]
    texts += [number[0] for leaf in leaves if isinstance(leaf, str) for number in NUMBER.finditer(leaf)]
    return [text[1:-1].replace("''", "'") if text.startswith("'") else text for text in texts]
