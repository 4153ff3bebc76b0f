"""Binds a whole statement: CTEs, set operations and the selects inside them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from sqlglot import exp

from breadcrumbs.sql.steps.binding.context import (
    Bound,
    CapsuleRead,
    Context,
    Named,
    NameScope,
    Opaque,
    only,
    unique_names,
)
from breadcrumbs.sql.steps.binding.grouping import distinct
from breadcrumbs.sql.steps.binding.leaves import bind_values
from breadcrumbs.sql.steps.binding.pivot import bind_pivot
from breadcrumbs.sql.steps.binding.select import bind_clauses, bind_select
from breadcrumbs.sql.steps.binding.sources import bind_source, rename_columns
from breadcrumbs.sql.steps.binding.verbatim import StatementText
from breadcrumbs.sql.steps.kinds import Cte, Projection, Reference, SetOperation
from breadcrumbs.sql.steps.query import Ask, Tables
from breadcrumbs.sql.steps.tree import Field, Output, Step, sql
from breadcrumbs.sql.steps.walk import scans

MODIFIERS = ("with_", "order", "limit", "offset")


def bind_statement(
    source: StatementText, tables: Tables, ask: Ask | None, offers_rowid: bool = False
) -> tuple[Output, Context]:
    statements = [statement for statement in source.statements() if statement]
    if len(statements) != 1:
        raise Opaque("something other than one statement")
    context = Context(source, tables, ask, bind_query, offers_rowid=offers_rowid)
    try:
        bound = bind_query(statements[0], NameScope(context))
    except CapsuleRead:
        context = Context(
            source, tables, ask, bind_query, keeps_capsules=True, offers_rowid=offers_rowid, must_render=True
        )
        bound = bind_query(statements[0], NameScope(context))
    if guessed := next((column for column in bound.columns if column.guessed), None):
        raise Opaque(f"a column without a name, at position {bound.columns.index(guessed) + 1}")
    capsules = {mention.table.capsule.lower() for mention in context.mentions}
    columns = (c for c in bound.columns if c.field and not (c.field.is_capsule and c.name.lower() in capsules))
    output = replace(bound, columns=tuple(columns)).output
    if not output.fields:
        raise Opaque("a query that selects nothing but an input's capsule")
    return output, context


def bind_query(node: exp.Expr, scope: NameScope) -> Bound:
    scope = _with_ctes(node.args.get("with_"), scope)
    if isinstance(node, exp.Select):
        return bind_select(node, scope)
    if isinstance(node, exp.SetOperation):
        only(node, "this", "expression", "distinct", "by_name", *MODIFIERS)
        bound = _set_operation(node, scope)
    elif isinstance(node, exp.Subquery):
        only(node, "this", *MODIFIERS)
        bound = bind_query(node.this, scope)
    elif isinstance(node, exp.Values):
        bound = bind_values(node, scope)
    elif isinstance(node, exp.Pivot):
        only(node, "this", "expressions", "using", "group", "unpivot", "into", *MODIFIERS)
        bound = bind_pivot(node, *bind_source(node.this, scope))
    else:
        raise Opaque(f"a statement that is not a query ({node.key})")
    ordering = {name: node.args[name].copy() for name in MODIFIERS[1:] if node.args.get(name)}
    return bind_clauses(exp.Select(**ordering), [exp.Star()], bound, scope.over(bound)) if ordering else bound


def _with_ctes(clause: exp.Expr | None, scope: NameScope) -> NameScope:
    for definition in clause.expressions if clause else ():
        visible = scope
        if clause and clause.args.get("recursive"):
            visible = replace(scope, ctes={**scope.ctes, definition.alias.lower(): _recursion(definition.alias)})
        scope = replace(scope, ctes={**scope.ctes, definition.alias.lower(): _cte(definition, visible)})
    return scope


def _recursion(name: str) -> Callable[[], Bound]:
    def refuse() -> Bound:
        raise Opaque(f"the recursive CTE {name}")

    return refuse


def _cte(definition: exp.Expr, scope: NameScope) -> Callable[[], Bound]:
    """Makes a step for each use of the CTE. One that is never used is never bound."""
    name = definition.alias.removeprefix("__dbt__cte__")  # an ephemeral model

    def body() -> Bound:
        only(definition, "this", "alias", "materialized")
        return replace(rename_columns(bind_query(definition.this, scope), definition.alias_column_names), label=name)

    @cache
    def shared() -> tuple[Bound, Cte]:
        bound = body()
        return bound, Cte(name, bound.output, definition.args.get("materialized"))

    def use() -> Bound:
        bound, cte = shared()
        if bound.step.outer:  # it reads an enclosing row, so it cannot move to the top of the statement
            return body()
        columns = tuple(replace(c, field=c.field.renamed(c.name)) if c.field else c for c in bound.columns)
        return Bound(Reference(cte, tuple(column.field for column in columns if column.field)), columns, name)

    return use


def _set_operation(node: exp.SetOperation, scope: NameScope) -> Bound:
    operands, first = [node.expression], node.this
    while node.key == "union" and _continues(first, node):
        operands, first = [first.expression, *operands], first.this
    branches = [bind_query(operand, scope) for operand in (first, *operands)]
    outputs = [branch.output for branch in branches]
    shown = list(branches[0].columns)
    if node.args.get("by_name"):
        by_name = {column.name.lower(): column for branch in reversed(branches) for column in branch.columns}
        order = dict.fromkeys(column.name.lower() for branch in branches for column in branch.columns)
        shown = [by_name[name] for name in order]
        outputs = [_by_name(output, [column.name for column in shown if column.field]) for output in outputs]
    if len({len(output.fields) for output in outputs}) > 1:
        raise Opaque(f"a {node.key} of queries with different numbers of columns")

    names = [column.name for column in shown if column.field]
    fields = [_merged(name, [output.fields[place] for output in outputs]) for place, name in enumerate(names)]
    entry = f"{node.key}:{'+'.join(_branch_names(branches))}"
    step: Step
    if node.key == "union" and node.args.get("distinct"):
        step, keys = distinct(SetOperation("union", tuple(outputs), tuple(fields)), fields, entry)
        fields = [keys[f] for f in fields]
    else:
        step = SetOperation(node.key, tuple(outputs), tuple(fields), bool(node.args.get("distinct")), entries=(entry,))
    remaining = iter(fields)
    columns = [Named(c.name, next(remaining), guessed=c.guessed) if c.field else c for c in shown]
    return Bound(step, unique_names(columns), branches[0].label)


def _branch_names(branches: Sequence[Bound]) -> list[str]:
    """Names a union's branches. Those of one name, as `crm.customers` and `erp.customers`, go by their sources."""
    labels = [branch.label for branch in branches]
    for place, branch in enumerate(branches):
        if sum(other.label == branch.label for other in branches) > 1:
            names = (scan.table.name for scan in scans(branch.step))
            labels[place] = next(names, "").rpartition(".")[0] or branch.label
    return labels


def _continues(inner: exp.Expr, union: exp.Expr) -> bool:
    same = all(bool(inner.args.get(name)) == bool(union.args.get(name)) for name in ("distinct", "by_name"))
    return isinstance(inner, exp.Union) and same and not any(inner.args.get(name) for name in MODIFIERS)


def _merged(name: str, fields: Sequence[Field]) -> Field:
    kind = fields[0].type if len({f.type for f in fields}) == 1 else ""
    layout = fields[0].layout if len({f.layout for f in fields}) == 1 else None
    return Field(name, any(f.pii for f in fields), kind, any(f.is_capsule for f in fields), layout)


def _by_name(output: Output, names: Sequence[str]) -> Output:
    present = output.by_name
    missing = {name.lower(): Field(name) for name in names if name.lower() not in present}
    step = Projection(output.step, dict.fromkeys(missing.values(), sql("null"))) if missing else output.step
    return Output(step, tuple({**present, **missing}[name.lower()] for name in names))
