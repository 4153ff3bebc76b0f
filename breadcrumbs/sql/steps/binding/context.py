"""Keeps track of one statement's scopes, and finds the column that a name means."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from breadcrumbs.sql.dialects import Dialect
from breadcrumbs.sql.steps.binding.verbatim import StatementText
from breadcrumbs.sql.steps.query import Ask, Mention, Tables
from breadcrumbs.sql.steps.tree import Field, Output, Step


class Opaque(Exception):
    """SQL that cannot be followed. The message names it for the user, and holds no literal."""


class RowidRead(Opaque):
    """The SQL names a system column such as `rowid`, and no table has a column of that name."""


class CapsuleRead(Exception):
    """A capsule that seemed only to be passed on is read after all."""


@dataclass(frozen=True)
class Named:
    """A column as SQL sees it."""

    name: str
    field: Field | None  # None for an input's capsule that is only passed on: it has a place, and no effect
    hidden: bool = False
    guessed: bool = False  # the engine makes this name up, and we cannot be sure of it


@dataclass(frozen=True)
class Bound:
    """A query or table with its names resolved."""

    step: Step
    columns: tuple[Named, ...]
    label: str  # what `join:` and `union:` call it

    @property
    def output(self) -> Output:
        real = [(column.name, column.field) for column in self.columns if column.field and not column.hidden]
        return Output(self.step, tuple(f for _, f in real), tuple(name for name, _ in real))


@dataclass
class Context:
    """What binding one statement is given, and what it notes on the way."""

    source: StatementText
    tables: Tables
    ask: Ask | None
    bind_query: Callable[[exp.Expr, "NameScope"], Bound]
    keeps_capsules: bool = False  # capsules that are passed on are real columns, since something reads them
    offers_rowid: bool = False
    mentions: list[Mention] = field(default_factory=list)
    must_render: bool = False
    volatile: bool = False
    named_after_pii: bool = False

    @property
    def dialect(self) -> str:
        return self.source.dialect

    @property
    def rules(self) -> Dialect:
        return self.source.rules


@dataclass(frozen=True)
class NameScope:
    """The names that one select can see."""

    context: Context
    ctes: Mapping[str, Callable[[], Bound]] = field(default_factory=dict)
    outer: "NameScope | None" = None
    columns: tuple[Named, ...] = ()  # in the order of `*`, with `using` keys once
    sources: Mapping[str, tuple[Named, ...]] = field(default_factory=dict)  # by lower-case alias
    grouped: Mapping[Field, Field] | None = None  # above a grouping: the key that stands for each input field

    def nested(self) -> "NameScope":
        return NameScope(self.context, self.ctes, self)

    def over(self, bound: Bound, alias: str = "") -> "NameScope":
        return replace(self, columns=bound.columns, sources={alias.lower(): bound.columns} if alias else {})

    def find(self, path: Sequence[str]) -> tuple[Named, Sequence[str]] | None:
        """Finds the column that a dotted name starts with, and the struct members after it, in this scope alone."""
        exact = self.context.rules.folds_names
        for qualifiers in range(min(len(path) - 1, 3), 0, -1):
            if column := pick(self.sources.get(path[qualifiers - 1].lower(), ()), path[qualifiers], exact=exact):
                self.context.must_render |= qualifiers > 1 or column.hidden
                return column, path[qualifiers + 1 :]
        if column := pick(self.columns, path[0], exact=exact):
            self.context.must_render |= column.hidden
            return column, path[1:]
        return None


def pick(columns: Iterable[Named], name: str, *, exact: bool = False) -> Named | None:
    matches = [one for one in columns if one.name == name or (not exact and one.name.lower() == name.lower())]
    visible = [column for column in matches if column.field and not column.hidden]
    if len(visible) > 1:
        raise Opaque(f"the ambiguous column {name}")
    return next(iter(visible or matches), None)


def unique_names(columns: Iterable[Named]) -> tuple[Named, ...]:
    """Numbers the names that repeat with `_1`, `_2`, as in a DuckDB subquery or table."""
    taken, renamed = set(), []
    for column in columns:
        name, repeat = column.name, 0
        while column.field and name.lower() in taken:
            repeat += 1
            name = f"{column.name}_{repeat}"
        taken.add(name.lower() if column.field else "")
        renamed.append(replace(column, name=name) if repeat else column)
    return tuple(renamed)


def require_unlike(rules: Dialect, names: Iterable[str]) -> None:
    """Refuses columns whose names differ only in case, since lineage knows a column by its name in any case."""
    different = set(names)
    if rules.folds_names and len(set(map(str.lower, different))) < len(different):
        raise Opaque("columns whose names differ only in case")


def only(node: exp.Expr, *understood: str) -> None:
    """Refuses a clause that the caller does not handle, rather than dropping it."""
    for clause, value in node.args.items():
        if value and clause not in understood:
            raise Opaque(f"`{clause.rstrip('_')}` in a {node.key}")
