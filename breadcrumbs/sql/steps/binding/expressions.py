"""Binds one expression. Aggregates, windows and unnests in it are set aside for the steps that compute them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlglot import exp

from breadcrumbs.sql.steps import spelling
from breadcrumbs.sql.steps.binding import calls, functions
from breadcrumbs.sql.steps.binding.context import CapsuleRead, Named, NameScope, Opaque, RowidRead
from breadcrumbs.sql.steps.binding.nodes import and_operands, dotted, named_members, path
from breadcrumbs.sql.steps.binding.verbatim import placeholder
from breadcrumbs.sql.steps.expression import Call, Choice, ListOf, Member, Struct
from breadcrumbs.sql.steps.tree import Expr, Field, Part, Subquery, joined, sql

COMPARISONS = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
QUERIES = (exp.Select, exp.SetOperation, exp.Subquery)
UNFOLLOWED = (exp.Star, exp.Columns, exp.PositionalColumn, exp.Placeholder, exp.Parameter, exp.Table, exp.AggFunc)
NAMES_NO_COLUMN = {
    *((kind, "this") for kind in (exp.Anonymous, exp.PropertyEQ, exp.Kwarg, exp.Extract)),
    *((kind, "expression") for kind in (exp.Dot, exp.Collate)),
    *((exp.Column, part) for part in ("this", "table", "db", "catalog")),
    (exp.Alias, "alias"),
}


@dataclass
class Grouping:
    """The keys and aggregate calls that a grouped select has been found to need."""

    rows: "Binder"  # binds against the rows before they are grouped
    keys: dict[Expr, Field] = field(default_factory=dict)
    key_nodes: dict[int, Field] = field(default_factory=dict)
    computed_kinds: set[type] = field(default_factory=set)
    calls: dict[Call, Field] = field(default_factory=dict)

    def key_for(self, node: exp.Expr) -> Field | None:
        """Finds the computed key that the node repeats, if it does."""
        if type(node) not in self.computed_kinds:
            return None
        try:
            return self.key_nodes.get(id(node)) or self.keys.get(self.rows.bind(node))
        except Opaque:
            return None


@dataclass(frozen=True)
class Binder:
    """Turns sqlglot's expressions into ours, with each name resolved in one scope."""

    scope: NameScope
    aliases: Mapping[str, exp.Expr] = field(default_factory=dict)  # of the select list, by lower-case name
    grouping: Grouping | None = None
    windows: dict[Call, Field] | None = None
    named_windows: Mapping[str, exp.Window] = field(default_factory=dict)
    unnests: dict[Expr, Field] | None = None
    parameters: frozenset[str] = frozenset()  # of the enclosing lambdas and comprehensions

    def bind(self, node: exp.Expr) -> Expr:
        part = self._special(node)
        if part is None:
            bound: list[Part] = []
            parts = self.scope.context.source.parts(self._stencil(node, bound), bound)
            is_list = self._lists_structs(node) and len(bound) == len(node.expressions)
            if is_list and all(isinstance(part, Struct | Field) for part in bound):
                return ListOf(parts, tuple(part if isinstance(part, Expr) else Expr((part,)) for part in bound))
            return Expr(parts)
        return part if isinstance(part, Expr) else Expr((part,))

    def _lists_structs(self, node: exp.Expr) -> bool:
        """Whether it is a list whose elements are each a column or a struct with named members."""
        source = self.scope.context.source
        if not (isinstance(node, exp.Array) or functions.function_name(source, node) in ("list_value", "array")):
            return False
        return bool(node.expressions) and all(
            (isinstance(item, exp.Column) and not self.parameters) or named_members(source, item)
            for item in node.expressions
        )

    def conjuncts(self, node: exp.Expr) -> tuple[Expr, ...]:
        return tuple(map(self.bind, and_operands(node)))

    def is_capsule(self, node: exp.Expr) -> bool:
        """Whether the node is an input's whole capsule, which must not split groups."""
        found = self.scope.find(path(node)) if isinstance(node, exp.Column) else None
        return bool(found and not found[1] and (found[0].field is None or found[0].field.is_capsule))

    def _stencil(self, node: exp.Expr, bound: list[Part]) -> exp.Expr:
        """Copies the node, with a placeholder for each child that has a meaning of its own."""
        inner = self
        if isinstance(node, exp.Lambda | exp.Comprehension):
            declared = node.expressions or [node.expression, node.args.get("position")]
            inner = replace(self, parameters=self.parameters | {name.name.lower() for name in declared if name})

        def copy(child: Any) -> Any:
            if isinstance(child, list):
                return [copy(item) for item in child]
            if not isinstance(child, exp.Expr):
                return child
            if isinstance(child, exp.DataType):
                sized_float = child.is_type("float") and child.expressions  # sqlglot would write `real(30)`
                return exp.Var(this=f"float({child.expressions[0].name})") if sized_float else child.copy()
            if (part := inner._special(child)) is None:
                return inner._stencil(child, bound)
            bound.append(part)
            return placeholder(len(bound) - 1)

        return type(node)(**{name: copy(child) for name, child in node.args.items()})

    def _special(self, node: exp.Expr) -> Part | None:
        if self.grouping and (key := self.grouping.key_for(node)):
            return key
        handler = HANDLERS.get(type(node))
        if handler is None and isinstance(node, UNFOLLOWED):
            raise Opaque(f"`{node.key}` inside an expression")
        part = handler(self, node) if handler else None
        # Inside a lambda a branch is taken for each element, so no one branch gave the value.
        return Expr(part.parts) if self.parameters and isinstance(part, Choice) else part

    def _column(self, node: exp.Column) -> Part | None:
        if known := node.meta_get("field"):
            return self._through_grouping(self.scope, Named(known.name, known))
        if isinstance(node.this, exp.Star):
            raise Opaque("`*` inside an expression")
        names = path(node)
        if names[0].lower() in self.parameters or self._is_unit(node):
            return None
        if part := self._resolve(names):
            return part
        if len(names) == 1 and names[0].lower() in ("current_schema", "current_database", "user"):
            self.scope.context.volatile = True
            return None
        if names[-1].lower() in self.scope.context.rules.system_columns:
            raise RowidRead(f"{names[-1].lower()}, which tells how a table is stored")
        raise Opaque(f"the unknown column {'.'.join(names)}")

    def _is_unit(self, node: exp.Column) -> bool:
        """Whether it is the `day` of `timestampadd(day, 1, t)`. Spark's `datediff(a, b)` has none."""
        call, source = node.parent, self.scope.context.source
        place = source.rules.unit_arguments.get(functions.function_name(source, call)) if call else None
        if not call or place is None or node.index != place or node.table:
            return False
        return len(call.expressions) == 3 or not self.scope.find(path(node))

    def _resolve(self, names: Sequence[str]) -> Part | None:
        scope: NameScope | None = self.scope
        alias = self.aliases.get(names[0].lower())
        while scope:
            found = scope.find(names)
            ungrouped = found and scope.grouped is not None and found[0].field not in scope.grouped
            if found and not (ungrouped and alias):
                return self._member(self._through_grouping(scope, found[0]), found[1])
            if len(names) == 1 and names[0].lower() in scope.sources and not alias:
                return self._whole_row(scope, scope.sources[names[0].lower()])
            if alias:
                others = {name: node for name, node in self.aliases.items() if node is not alias}
                value = replace(self, aliases=others).bind(alias)
                return self._member(value.field or sql("({})", value), names[1:])
            scope = scope.outer
        return None

    def _through_grouping(self, scope: NameScope, column: Named) -> Field:
        if column.field is None:
            raise CapsuleRead
        if scope.grouped is None:
            return column.field
        if column.field not in scope.grouped:
            raise Opaque(f"{column.name}, which is neither grouped nor inside a known aggregate")
        return scope.grouped[column.field]

    def _member(self, base: Part, members: Sequence[str]) -> Part:
        if not members:
            return base
        dialect = self.scope.context.dialect
        suffix = "".join(f".{name if name.isidentifier() else spelling.quote(dialect, name)}" for name in members)
        parts = (base, suffix) if self.scope.context.rules.has_nested_values else ("(", base, f"){suffix}")
        return Member(parts, Expr((base,)), tuple(name.lower() for name in members))

    def _whole_row(self, scope: NameScope, columns: Sequence[Named]) -> Part:
        if not scope.context.rules.has_nested_values:
            raise Opaque("a whole row as a value")
        members = {c.name: self._through_grouping(scope, c) for c in columns if c.field and not c.hidden}
        text = spelling.struct(scope.context.dialect, dict(members))
        return Struct(text.parts, tuple((name.lower(), Expr((f,))) for name, f in members.items()), tuple(members))

    def _identifier(self, node: exp.Expr) -> Part | None:
        """Binds a bare name, which is how sqlglot leaves a column in front of `.function()`."""
        if (type(node.parent), node.arg_key) in NAMES_NO_COLUMN:
            return None
        names = dotted(node)
        if not names or names[0].lower() in self.parameters:
            return None
        if part := self._resolve(names):
            return part
        raise Opaque(f"the unknown column {'.'.join(names)}")

    def _dot(self, node: exp.Dot) -> Part | None:
        """Binds `(x).member`, `value.function()` or `schema.function()`."""
        if dotted(node):
            return self._identifier(node)
        if isinstance(node.expression, exp.Identifier):
            if (base := self.bind(node.this)).field:
                return self._member(base.field, [node.expression.name])
            return sql("{}.{}", base, self.bind(node.expression))
        context, names = self.scope.context, dotted(node.this)
        name = functions.function_name(context.source, node.expression)
        if name in functions.GENERATORS or functions.is_aggregate(context.dialect, name):
            raise Opaque(f"{name}() called with a dot")
        if names and names[0].lower() not in self.parameters and not self._resolve(names):
            context.volatile = True
            return sql("{}.{}", node.this.sql(context.dialect), self.bind(node.expression))
        return sql("({}).{}", self.bind(node.this), self.bind(node.expression))

    def _connector(self, node: exp.Connector) -> Part:
        return joined(f" {node.key} ", [self.bind(operand) for operand in node.flatten(unnest=False)])

    def _paren(self, node: exp.Paren) -> Part:
        inner = self.bind(node.this)
        return inner.field or Expr(("(", inner, ")"), separate=True)

    def _not(self, node: exp.Not) -> Part:
        if isinstance(node.this, exp.Is) and isinstance(node.this.expression, exp.Null):
            return sql("{} is not null", self.bind(node.this.this))
        if isinstance(node.this, exp.In) and node.this.expressions:
            return sql("{} not in ({})", self.bind(node.this.this), joined(", ", map(self.bind, node.this.expressions)))
        return Expr(("not ", self._special(node.this) or self.bind(node.this)), separate=True)

    def _case(self, node: exp.Case) -> Part:
        operand = self.bind(node.this) if node.this else None
        parts: list[Part] = ["case ", operand, " "] if operand else ["case "]
        branches: list[tuple[Expr | None, Expr]] = []
        for branch in node.args["ifs"]:
            when, then = self.bind(branch.this), self.bind(branch.args["true"])
            parts += ["when ", when, " then ", then, " "]
            branches.append((sql("({}) = ({})", operand, when) if operand else when, then))
        if default := node.args.get("default"):
            branches.append((None, self.bind(default)))
            parts += ["else ", branches[-1][1], " "]
        return Choice((*parts, "end"), tuple(branches), separate=not operand)

    def _if(self, node: exp.If) -> Part:
        when, then, otherwise = (self.bind(node.args.get(name) or exp.Null()) for name in ("this", "true", "false"))
        parts = sql("if({}, {}, {})", when, then, otherwise).parts
        return Choice(parts, ((when, then), (None, otherwise)), separate=True)

    def _struct(self, node: exp.Expr) -> Part | None:
        source = self.scope.context.source
        members = {name: self.bind(value) for name, value in named_members(source, node).items()}
        if not members:
            return None
        text = spelling.struct(source.dialect, dict(members))
        return Struct(text.parts, tuple((name.lower(), value) for name, value in members.items()), tuple(members))

    def _map(self, node: exp.ToMap) -> Part:
        pairs = [sql("{}: {}", self.bind(pair.this), self.bind(pair.expression)) for pair in node.this.expressions]
        return sql("map {{}}", joined(", ", pairs))

    def _function(self, node: exp.Expr) -> Part | None:
        context = self.scope.context
        name = functions.function_name(context.source, calls.function_of(node))
        if not functions.is_known(context.dialect, name):
            context.volatile = True
            if context.rules.functions_may_give_rows and name not in functions.VOLATILE:
                raise Opaque(f"{name}(), which is not known to give one value for each row")
        if not isinstance(node, exp.Anonymous) or functions.is_aggregate(context.dialect, name):
            return self._set_aside(node)
        if name in functions.GENERATORS | functions.WIDE_GENERATORS | context.rules.generators:
            return self._set_aside_generator(name, node.expressions)
        if name in ("coalesce", "ifnull", "nvl"):
            *firsts, last = values = [self.bind(argument) for argument in node.expressions]
            branches = (*((sql("({}) is not null", value), value) for value in firsts), (None, last))
            return Choice(sql(name + "({})", joined(", ", values)).parts, branches)
        if name == "columns":
            raise Opaque("columns() inside an expression")
        if name == "array" and len(node.expressions) == 1 and isinstance(node.expressions[0], QUERIES[:2]):
            return self._subquery(node.expressions[0], "array")
        if name == "named_struct" and all(key.is_string for key in node.expressions[::2]):
            values = [self.bind(argument) for argument in node.expressions]
            keys = [context.source.value(key).lower() for key in node.expressions[::2]]
            return Struct(
                sql("named_struct({})", joined(", ", values)).parts, tuple(zip(keys, values[1::2], strict=True))
            )
        if name == "struct" and context.rules.struct_names_members:
            return self._spark_struct(node.expressions)
        return self._struct(node) if name == "struct_pack" else None

    def _set_aside(self, node: exp.Expr) -> Field:
        """Leaves an aggregate or a window to the step that computes it, and gives the field for its result."""
        if isinstance(node, exp.Window):
            if self.windows is None:
                raise Opaque("a window function where none may be")
            return calls.field_for(self.windows, calls.bind_call(replace(self, windows=None, unnests=None), node))
        if self.grouping is None:
            raise Opaque("an aggregate where none may be")
        call = calls.bind_call(self.grouping.rows, node)
        if call.name == "grouping_id" and not call.arguments:
            raise Opaque("grouping_id() without arguments")
        return calls.field_for(self.grouping.calls, call)

    def _set_aside_generator(self, name: str, arguments: Sequence[exp.Expr]) -> Field:
        if self.unnests is None or name in functions.WIDE_GENERATORS:
            raise Opaque(f"{name}() in this place")
        return self.unnests.setdefault(*calls.bind_generator(replace(self, unnests=None), name, arguments))

    def _spark_struct(self, arguments: Sequence[exp.Expr]) -> Part:
        """Binds `struct(a, b)` with explicit names, since it takes them from columns, which rendering renames."""
        members = {}
        for place, argument in enumerate(arguments, 1):
            name = argument.alias_or_name if isinstance(argument, exp.Alias | exp.Column) else f"col{place}"
            members[name] = self.bind(argument.unalias())
        text = spelling.struct(self.scope.context.dialect, dict(members))
        return Struct(text.parts, tuple((name.lower(), value) for name, value in members.items()))

    def _explode(self, node: exp.Expr) -> Part:
        name = self.scope.context.rules.unnest_function
        return self._set_aside_generator(name, [node.this, *node.expressions] if node.this else node.expressions)

    def _subquery(self, node: exp.Expr, kind: str, left: exp.Expr | None = None, operator: str = "=") -> Subquery:
        output = self.scope.context.bind_query(node, self.scope.nested()).output
        operands = left.expressions if isinstance(left, exp.Tuple) and len(output.fields) > 1 else [left]
        return Subquery(output, kind, tuple(self.bind(operand) for operand in operands if operand), operator)

    def _in(self, node: exp.In) -> Part | None:
        return self._subquery(node.args["query"], "in", node.this) if node.args.get("query") else None

    def _comparison(self, node: exp.Binary) -> Part | None:
        right = node.expression
        if isinstance(right, exp.Any | exp.All) and isinstance(right.this, QUERIES):
            return self._subquery(right.this, right.key, node.this, COMPARISONS[type(node)])
        return None


HANDLERS: dict[type, Callable[[Binder, Any], Part | None]] = {
    exp.Column: Binder._column,
    exp.Identifier: Binder._identifier,
    exp.Dot: Binder._dot,
    exp.And: Binder._connector,
    exp.Or: Binder._connector,
    exp.Paren: Binder._paren,
    exp.Not: Binder._not,
    exp.Case: Binder._case,
    exp.If: Binder._if,
    exp.Struct: Binder._struct,
    exp.ToMap: Binder._map,
    exp.In: Binder._in,
    exp.Explode: Binder._explode,
    exp.Unnest: Binder._explode,
    exp.Exists: lambda binder, node: binder._subquery(node.this, "exists") if not node.expression else None,
    exp.Array: lambda binder, node: (
        binder._subquery(node.expressions[0], "array")
        if node.expressions and isinstance(node.expressions[0], QUERIES[:2])
        else None
    ),
    **dict.fromkeys(COMPARISONS, Binder._comparison),
    **dict.fromkeys((*QUERIES, exp.Union, exp.Intersect, exp.Except), lambda b, node: b._subquery(node, "scalar")),
    **dict.fromkeys((exp.Anonymous, *calls.WRAPPERS), Binder._function),
}
