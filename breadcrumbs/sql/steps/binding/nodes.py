"""Takes apart sqlglot's nodes: dotted names, the members of a struct, and the operands of `and`."""

from collections.abc import Iterator

from sqlglot import exp

from breadcrumbs.sql.steps.binding.functions import function_name
from breadcrumbs.sql.steps.binding.verbatim import StatementText
from breadcrumbs.sql.steps.tree import Field


def named_members(source: StatementText, node: exp.Expr) -> dict[str, exp.Expr]:
    """Gives the members of `{'a': x}` or `struct_pack(a := x)`, and none for anything else."""
    is_struct = isinstance(node, exp.Struct) or function_name(source, node) == "struct_pack"
    if not is_struct or not all(isinstance(member, exp.PropertyEQ) for member in node.expressions):
        return {}
    return {source.value(member.this): member.expression for member in node.expressions}


def path(node: exp.Column) -> list[str]:
    return [part.name for part in node.parts]


def dotted(node: exp.Expr) -> list[str]:
    """Gives the names of `a.b.c`, and none if the node is anything more."""
    links = list(node.flatten(unnest=False)) if isinstance(node, exp.Dot) else [node]
    return [link.name for link in links] if all(isinstance(link, exp.Identifier) for link in links) else []


def column_node(field: Field) -> exp.Expr:
    """Makes the node of a column that is already resolved, as those of `*` are."""
    node = exp.Column(this=exp.Identifier(this=""))
    node.meta["field"] = field
    return node


def and_operands(node: exp.Expr) -> Iterator[exp.Expr]:
    """Yields the conditions that `and` joins, through any brackets around an `and`."""
    inner = node.unnest() if isinstance(node, exp.Paren) else node
    if isinstance(inner, exp.And):
        for operand in inner.flatten(unnest=False):
            yield from and_operands(operand)
    else:
        yield node
