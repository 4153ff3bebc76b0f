"""Binds what makes rows without a query: a table, `values`, a table function, Spark's lateral view."""

from dataclasses import replace

from sqlglot import exp

from breadcrumbs.sql.steps.binding.calls import generator
from breadcrumbs.sql.steps.binding.context import Bound, Named, NameScope, Opaque
from breadcrumbs.sql.steps.binding.expressions import Binder
from breadcrumbs.sql.steps.binding.functions import function_name
from breadcrumbs.sql.steps.binding.structs import layout_of
from breadcrumbs.sql.steps.expression import ElementsOf
from breadcrumbs.sql.steps.kinds import Scan, TableFunction, Unnest, Values
from breadcrumbs.sql.steps.query import Table
from breadcrumbs.sql.steps.tree import Expr, Field, sql


def scan(table: Table) -> Bound:
    columns = [Named(f.name, f) for f in Scan.of(table).fields]
    columns += [Named(name, Field(name, is_capsule=name == table.capsule), hidden=True) for name in table.hidden]
    step = Scan(table, {column.field: column.name for column in columns if column.field})
    return Bound(step, tuple(columns), table.short_name)


def bind_values(node: exp.Expr, scope: NameScope) -> Bound:
    binder = Binder(scope)
    cells = (row.expressions if isinstance(row, exp.Tuple) else [row] for row in node.expressions)
    rows = tuple(tuple(binder.bind(cell) for cell in row) for row in cells)
    stem, first = scope.context.rules.values_column, scope.context.rules.first_values_column
    fields = tuple(Field(f"{stem}{first + n}", any(row[n].pii for row in rows)) for n in range(len(rows[0])))
    step = Values(fields, rows, entries=(f"values:{len(rows)}",))
    return Bound(step, tuple(Named(f.name, f) for f in fields), node.alias or "values")


def bind_function(node: exp.Expr, scope: NameScope) -> Bound:
    call = node.this if isinstance(node, exp.Table | exp.Lateral) else node
    name, expr = _call(call, scope)
    names = list(scope.context.rules.table_functions.get(name.removesuffix("_outer"), ()))
    if not names or (name == "unnest" and len(call.expressions) > 1):
        raise Opaque(f"the table function {name}()")
    if node.args.get("ordinality") or call.args.get("offset"):
        numbered, names = sql("{} with ordinality", expr), [*names, "ordinality"]
        expr = replace(expr, parts=numbered.parts)
    if isinstance(ordinal := call.args.get("offset"), exp.Identifier):  # sqlglot moves the last alias here
        names[-1] = ordinal.name
    layout = layout_of(expr.items, scope.context.dialect) if isinstance(expr, ElementsOf) else None
    fields = tuple(
        Field(column, expr.pii, layout=layout.nested(-1) if layout and not n else None)
        for n, column in enumerate(names)
    )
    step = TableFunction(expr, fields, entries=(f"unnest:{_arguments(expr) if name == 'unnest' else expr.label()}",))
    return Bound(step, tuple(Named(f.name, f) for f in fields), node.alias or name)


def bind_lateral_view(node: exp.Expr, bound: Bound, scope: NameScope) -> tuple[Bound, NameScope]:
    name, expr = _call(node.this, scope)
    alias = node.args.get("alias")
    names = [column.name for column in alias.args.get("columns") or ()] if alias else []
    if not names or (node.args.get("outer") and name not in ("explode", "posexplode", "inline")):
        raise Opaque(f"this lateral view of {name}()")
    if node.args.get("outer"):
        expr = Expr((f"{name}_outer(", *expr.parts[1:]))
    added = tuple(Named(column, Field(column, expr.pii)) for column in names)
    fields = tuple(column.field for column in added if column.field)
    step = Unnest(bound.step, ((fields, expr),), entries=(f"unnest:{_arguments(expr)}",))
    bound = replace(bound, step=step, columns=bound.columns + added)
    return bound, replace(scope, columns=bound.columns, sources={**scope.sources, node.alias.lower(): added})


def _arguments(call: Expr) -> str:
    return call.label().partition("(")[2].rpartition(")")[0]


def _call(node: exp.Expr, scope: NameScope) -> tuple[str, Expr]:
    name = "unnest" if isinstance(node, exp.Unnest) else function_name(scope.context.source, node)
    if not name:
        raise Opaque(f"`{node.key}` in `from`")
    arguments = [Binder(scope).bind(argument) for argument in node.expressions]
    return name, generator(name, arguments)
