"""Watches a node's Jinja as it runs: the macros that it calls, what it asks the adapter, and the clock."""

import datetime as dt
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from dbt.adapters.base import BaseAdapter
from dbt.context.base import BaseContext, Var
from dbt.context.providers import RuntimeConfigObject

from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.declared_code import DBT_PACKAGES, undispatched
from breadcrumbs.state.catalog.watched import HOOKS, Part, Watched

Proceed = Callable[..., Any]
Arguments = tuple[Any, ...]
Named = dict[str, Any]
Send = Callable[..., str]  # as `Guard.send`

UNSTEADY_NAMES = {
    "run_started_at": "reads the clock",
    "invocation_id": "reads the run's id",
    "thread_id": "reads its thread's id",
    "selected_resources": "reads what the run selected",
    "invocation_args_dict": "reads the run's arguments",
    "lipsum": "reads chance",
}
CLOCK_METHODS = ("now", "utcnow", "today")
# The adapter's methods. Any that is not listed makes a model volatile.
SENDS_SQL = ("execute", "add_query", "get_column_schema_from_query")
DESCRIBES = ("get_columns_in_relation", "get_missing_columns", "get_relation", "get_pseudocolumns_for_relation")
ALTERS = ("drop_", "rename_", "truncate_", "create_", "expand_")  # how their names begin
ONLY_COMPUTES = (
    *("quote", "quote_as_configured", "quote_seed_column", "convert_type", "escape_sql_string", "get_binding_char"),
    *("external_root", "is_ducklake", "is_motherduck", "warn_once"),
    *("disable_transactions", "catalog_supports_transactions", "ensure_transaction"),
)


class NeedsWarehouse(Exception):
    """Jinja that is compiled offline called the adapter."""


@dataclass(frozen=True)
class Watch:
    """The rules and the record for the piece of a node's code that is running now."""

    watched: Watched
    part: Part | None  # None within dbt's own materializations
    send: Send | None  # None where there is no warehouse
    confined: str | None = None  # in a replay, its schema, which is the only one that it writes in
    incremental: bool | None = None  # what `is_incremental()` answers, where dbt is not to be asked
    in_adapter: bool = False
    on_config: Callable[[], None] = lambda: None  # told when Jinja sets the model's config
    make_table: Callable[[Relation], None] = lambda _: None  # as `Guard.make_table`


class _Current(threading.local):
    """The watch of this thread, if it has one."""

    watch: Watch | None = None


current = _Current()


@contextmanager
def watching(watch: Watch | None) -> Iterator[None]:
    before, current.watch = current.watch, watch
    try:
        yield
    finally:
        current.watch = before


def is_users_jinja() -> bool:
    """Whether this thread is running a model's own Jinja, or a hook's."""
    return current.watch is not None and current.watch.part in ("Jinja", *HOOKS)


def _part(watch: Watch) -> Part | None:
    """Says whose code is running. Once a custom macro has had a hand in a materialization, it may be the user's."""
    return None if watch.in_adapter else watch.part or ("materialization" if watch.watched.custom else None)


def note(reason: str) -> None:
    """Marks what is running as unsteady, unless it is dbt's own code."""
    if (watch := current.watch) and watch.part and not watch.in_adapter:
        watch.watched.unsteady.append((watch.part, reason))
        watch.watched.asked = True


def note_python(reason: str) -> None:
    if current.watch:
        current.watch.watched.unsteady.append(("Python", reason))


def read_name(name: object) -> None:
    """Notes that Jinja looked a name up in its context."""
    if isinstance(name, str) and (watch := current.watch):
        if name in UNSTEADY_NAMES:
            note(UNSTEADY_NAMES[name])
        elif name == "graph" and watch.part == "materialization":
            note("reads the whole graph")
        elif name == "flags" and watch.part and not watch.in_adapter:
            watch.watched.asked = True


def read_variable(name: str) -> None:
    if (watch := current.watch) and watch.part in (None, "materialization"):
        watch.watched.variables.add(name)
    elif watch:
        watch.watched.called.add(name)


def call_macro(proceed: Proceed, generator: Any, arguments: Arguments, named: Named) -> Any:
    watch = current.watch
    if watch is None or not hasattr(generator.macro, "unique_id"):
        return proceed(*arguments, **named)
    macro = generator.macro
    if is_users_jinja():
        watch.watched.called.add(undispatched(macro.name))
    if macro.unique_id == "macro.dbt.is_incremental" and watch.part == "Jinja":
        if watch.send is None or watch.incremental is not None:
            return bool(watch.incremental)
        watch = replace(watch, in_adapter=True)
    elif macro.unique_id == "macro.dbt.should_store_failures":  # its flag decides what a test keeps, not what it finds
        watch = replace(watch, in_adapter=True)
    elif watch.part in (None, "materialization"):
        watch.watched.macros.add(undispatched(macro.name))
        custom = macro.package_name not in DBT_PACKAGES
        watch.watched.custom |= custom
        watch = replace(watch, part="materialization" if custom else None)
        if macro.name == "run_hooks":
            hooks = arguments[0] if arguments else named.get("hooks")
            watch = replace(watch, part="pre-hook" if hooks is generator.context.get("pre_hooks") else "post-hook")
    with watching(watch):
        return proceed(*arguments, **named)


def call(proceed: Proceed, called: Any, arguments: Arguments, named: Named) -> Any:
    """Notes what a call from Jinja reads, and makes it."""
    watch = current.watch
    assert watch is not None
    owner, name = getattr(called, "__self__", None), getattr(called, "__name__", None)
    first = next(iter([*arguments, *named.values()]), None)
    if isinstance(owner, BaseAdapter):
        return _call_adapter(watch, proceed, str(name), arguments, named)
    if isinstance(owner, BaseContext) and name == "env_var":
        watch.watched.environment.add(str(arguments[0] if arguments else named.get("var")))
        watch.watched.hooks_read_environment |= watch.part in HOOKS
    elif isinstance(owner, BaseContext) and name == "render" and watch.part in HOOKS:
        watch.watched.hooks[str(first)] = rendered = proceed(*arguments, **named)
        return rendered
    elif isinstance(called, RuntimeConfigObject) or (isinstance(owner, RuntimeConfigObject) and name == "set"):
        watch.on_config()
    elif isinstance(owner, Var):
        read_variable(str(first))
    elif isinstance(owner, dict) and name == "get":
        read_name(first)
    elif isinstance(owner, type) and issubclass(owner, dt.date) and name in CLOCK_METHODS:
        note("reads the clock")
    return proceed(*arguments, **named)


def _call_adapter(watch: Watch, proceed: Proceed, name: str, arguments: Arguments, named: Named) -> Any:
    part = _part(watch)
    if part and name not in ONLY_COMPUTES:
        watch.watched.asked |= part != "materialization"
        if watch.send is None:
            raise NeedsWarehouse
        if name in SENDS_SQL and arguments:
            arguments = (watch.send(part, arguments[0]), *arguments[1:])
        elif name in SENDS_SQL:
            named = {**named, "sql": watch.send(part, named["sql"])}
        elif name in DESCRIBES:
            watch.watched.described += [(part, relation) for relation in _described(name, arguments, named)]
        elif part == "materialization":  # which drops and renames as dbt's own do
            schemas = {str(one.schema).lower() for one in (*arguments, *named.values()) if getattr(one, "schema", None)}
            if watch.confined and name.startswith(ALTERS) and schemas - {watch.confined}:
                return None
        else:
            note(f"calls adapter.{name}")
            if watch.confined and name.startswith(ALTERS):
                return None
            for given in (*arguments, *named.values()):
                if hasattr(given, "identifier") and (name == "truncate_relation" or not given.is_view):
                    watch.make_table(relation_of(given))
    with watching(replace(watch, in_adapter=True)):
        return proceed(*arguments, **named)


def _described(method: str, arguments: Arguments, named: Named) -> list[Relation]:
    if method == "get_relation":
        given = dict(zip(("database", "schema", "identifier"), arguments, strict=False)) | named
        return [Relation(str(given.get("schema") or ""), str(given.get("identifier")), given.get("database") or None)]
    given_relations = (*arguments, *(value for key, value in named.items() if not key.startswith("_")))
    return [relation_of(relation) for relation in given_relations]


def relation_of(relation: Any) -> Relation:
    """Converts one of dbt's relations, or the text that dbt takes in its place."""
    if not hasattr(relation, "identifier"):
        return Relation("", str(relation))
    return Relation(relation.schema or "", relation.identifier or "", relation.database)
