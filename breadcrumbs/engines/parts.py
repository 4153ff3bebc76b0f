"""Declares the optional parts of an engine. Each class here answers for an engine that lacks the part."""

import datetime as dt
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cache
from typing import Any

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines.core import Connection
from breadcrumbs.engines.memory import VIEWS
from breadcrumbs.sql.text import Column, Relation, quote


class Part:
    """One optional part of an open warehouse."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection


class SessionSettings(Part):
    """Tells how our connection's settings differ from dbt's, and takes dbt's for a while."""

    def stands_in_for_dbt(self, project: ProjectConfig) -> bool:
        """Whether SQL means the same here, within `as_dbt`, as on a connection of dbt's."""
        return False

    def reads_sql_as_dbt(self) -> bool:
        """Whether a model's SQL gives the rows here that it gives dbt, as a patch needs."""
        return True

    def take_dbts_zone(self, project: ProjectConfig) -> None:
        """Has models' SQL run in dbt's time zone from now on, where ours is another and can be changed."""

    def as_dbt(self, project: ProjectConfig) -> AbstractContextManager[None]:
        return nullcontext()

    def printing_alike(self, *, in_utc: bool) -> AbstractContextManager[None]:
        """Has values print in full and alike, whatever the server's settings. `in_utc` may change a view's rows."""
        return nullcontext()

    def default_config(self) -> dict[str, object]:
        """Gives the settings of a model with which dbt makes the table that `replace_table` makes."""
        return {}

    def result_settings(self, project: ProjectConfig) -> dict[str, str]:
        """Gives the settings under which dbt's SQL means what it does, where the engine can be set to them again."""
        return {}

    def defaults(self) -> dict[str, str]:
        """Gives the server's own settings that dbt's SQL runs under, and that may change its results."""
        return {}


class Turns(Part):
    """Lets writers take turns, by a lock or a lease. An engine that takes one writer at a time needs neither."""

    def sole_writer(self) -> AbstractContextManager[object]:
        """Keeps other writers of history out."""
        return nullcontext()

    def sole_builder(self, target: str) -> AbstractContextManager[None]:
        """Keeps out the target's builds on other machines."""
        return nullcontext()

    def fenced(self, native_query: str) -> str:
        """Gives a query whose rows are to be stored, in a form that fails once this writer has lost its turn."""
        return native_query


@dataclass(frozen=True)
class KeySurvey:
    """What a table of keys holds."""

    count: int
    has_null: bool
    # Tests of constants that a row `t` with one of the keys passes, for an engine that pushes no join into its scans.
    filters: list[str]


class Patching(Part):
    """Replaces some of a table's rows."""

    def can_change_rows(self, relation: Relation) -> bool:
        """Whether `update`, `delete` and `replace_rows` work on the table."""
        return True

    def why_not_patched(self, relation: Relation) -> str | None:
        """Says why `replace_rows` would fail on the table, or do more than replace its rows."""
        return None if self.can_change_rows(relation) else "this engine cannot replace rows in its table"

    def survey(self, keys: Relation, key: Sequence[str]) -> KeySurvey:
        """Looks at a table of keys, in one statement."""
        connection, has_null = self.connection, " or ".join(f"{quote(name)} is null" for name in key)
        counts = f"count(*) as n, {connection.translate(f'count(case when {has_null} then 1 end)')} as nulls"
        listed = "".join(f", {self._listing(keys, name)} as c{n}" for n, name in enumerate(key))
        count, nulls, *lists = connection.run(f"select {counts}{listed} from {connection.name(keys)}")[0].values()
        filters = (self._filter(name, found) for name, found in zip(key, lists, strict=True) if found and not nulls)
        return KeySurvey(count, bool(nulls), list(filter(None, filters)))

    def _listing(self, keys: Relation, name: str) -> str:
        """Gives a native aggregate over the keys, whose value `_filter` makes a test of."""
        return "false"

    def _filter(self, name: str, listed: Any) -> str | None:
        return None

    def replace_rows(
        self, relation: Relation, key: Sequence[str], keys: Relation, among: str, rows: str, filters: Sequence[str] = ()
    ) -> None:
        """Deletes the rows that have one of the keys, and inserts a query's. All or nothing, within a `transaction`.

        `among` is the test that a row `t` has one of them, and `filters` are the parts of it from a `survey`.
        """
        self.connection.execute(f"delete from {relation} as t where {among}")
        self.connection.execute(f"insert into {relation} {rows}")


@dataclass(frozen=True)
class TableVersion:
    """One state of a table whose engine numbers them."""

    table_id: str  # another table of the same name has another
    number: int  # the one to read, whose files are the last to be removed
    changed_in: int  # an earlier or the same number, since which no row has changed

    @property
    def rows(self) -> tuple[str, int]:
        """Is equal for two versions that hold the same rows."""
        return self.table_id, self.changed_in


class Versions(Part):
    """Reads the earlier states that the engine keeps of a table."""

    def table_version(self, relation: Relation, at: dt.datetime | None = None) -> TableVersion | None:
        """Gives the table's version now or at an instant, without a scan. None where the engine has none."""
        return None

    def at_version(self, relation: Relation, version: TableVersion) -> str:
        """Gives a native table name, which an alias may follow, for one of `table_version`'s answers."""
        return f"{self.connection.name(relation)} version as of {version.number}"

    def why_unreadable(self, relation: Relation, version: TableVersion) -> str | None:
        """Says why the rows of an earlier version can no longer be read."""
        return "the engine keeps no earlier versions"

    def change_feed(self, relation: Relation, after: int, until: int, columns: Sequence[str], net: str) -> str | None:
        """Gives a query for the rows that came (1 in `net`) and went (-1). Running it fails if they are not kept."""
        return None

    def view_query(self, relation: Relation) -> str | None:
        """Gives a view's native query, so that the tables in it can be read at a version."""
        return None

    def purge(self, relations: Callable[[], Iterable[Relation]]) -> list[str]:
        """Removes the earlier versions of these tables. Says where some remain."""
        return []


@dataclass(frozen=True)
class SavedView:
    """What it takes to make a view again."""

    relation: Relation
    is_materialized: bool
    reads: tuple[Relation, ...]
    statements: tuple[str, ...]


class Dependents(Part):
    """Knows the views, keys and policies that hang on a table, so that they outlive its replacement."""

    def views(self) -> dict[Relation, str]:
        """Gives a text that names what it reads, for each view in the target's catalog. Shared capsules need it."""
        return self.connection.memory.recall(VIEWS, None, self._views)

    def _views(self) -> dict[Relation, str]:
        return {}

    def view_test(self) -> Callable[[Relation], bool]:
        """Gives a function that says whether a name is a view's, and sends no statement for each name."""
        names = cache(lambda: {(view.schema.lower(), view.name.lower()) for view in self.views()})
        return lambda name: (name.schema.lower(), name.name.lower()) in names()

    def views_over(self, relations: Iterable[Relation]) -> list[SavedView]:
        """Lists the views that the engine would drop with any of these, each after those that it reads."""
        return []

    def restore_view(self, view: SavedView) -> bool:
        """Makes one of `views_over` again, and says whether it could."""
        return False

    def restore_missing(self, views: Iterable[SavedView]) -> None:
        """Makes again those of `views_over` that are gone."""
        for view in views:
            if not self.connection.exists(view.relation):
                self.restore_view(view)

    def keeps_another_query(self, view: Relation, native_query: str) -> bool:
        """Whether a refresh would fill the materialized view from some other query."""
        return False

    def needs_a_table(self, relation: Relation) -> bool:
        """Whether the table has something that a view cannot have, such as a policy, a constraint or an index."""
        return False

    def foreign_keys(self, relation: Relation) -> int | None:
        """Counts a table's foreign keys, on an engine that drops them with the table that they point at."""
        return None

    def partly_hidden(self) -> list[Relation]:
        """Lists the tables of which a policy may hide rows from this connection."""
        return []


class Catalog(Part):
    """Tells what the engine knows of a table beyond its columns."""

    def relations(self, known: Iterable[Relation]) -> list[Relation]:
        """Lists the tables and views of every schema that the connection sees, and of those that hold the known."""
        schemas = {(relation.schema, relation.catalog) for relation in known}
        for row in self.connection.run("show schemas"):
            # DuckDB lists those of every attached database, and Spark only names.
            schemas.add((row["schema_name"], row["database_name"]) if "database_name" in row else (*row.values(), None))
        return [
            Relation(schema, name, catalog)
            for schema, catalog in sorted(schemas, key=str)
            if schema != "information_schema"
            for name in sorted(self.connection.names(Relation(schema, "", catalog)))
        ]

    def is_own_catalog(self, catalog: str | None) -> bool:
        """Whether that is the catalog that holds the ledger."""
        return catalog is None

    def is_own_table(self, relation: Relation) -> bool:
        """Whether no other program can change the relation's rows while this connection is open."""
        return False

    def write_mark(self, relation: Relation, view_sql: str | None = None) -> str | None:
        """Changes whenever the table's rows may have, or is None. A view has one only while its query is `view_sql`."""
        return None

    def table_mark(self, relation: Relation) -> str | None:
        """Changes with each write to a table that leaves a row behind or takes one away. It reads no value."""
        return None

    def primary_key(self, relation: Relation) -> list[str]:
        return []

    def lasting_type(self, type_: str) -> str:
        """Gives a native type that holds a column's values, and that its owner cannot drop or change."""
        return type_

    def collations(self, query: str) -> list[str]:
        """Lists how each text in the query's columns compares, unless all are plain or their types say it."""
        return []

    def column_collations(self, query: str, columns: Sequence[Column] = ()) -> dict[str, str]:
        """Gives the collation of each of the query's text columns that has one, where its type does not say it."""
        return {}
