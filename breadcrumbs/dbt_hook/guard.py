"""Stands between a user's statements and the warehouse: notes what they read, hides capsules, and confines a replay."""

import dataclasses
import threading
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from dbt_common.exceptions import DbtRuntimeError

from breadcrumbs.dbt_hook import watch
from breadcrumbs.dbt_hook.adapters import AdapterLink
from breadcrumbs.runs.nodes.node_build import NodeBuild
from breadcrumbs.runs.session import Session
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.text import Relation, words_in
from breadcrumbs.state.catalog.shared_capsules import make_inline
from breadcrumbs.state.catalog.watched import Part, Watched
from breadcrumbs.state.ledger.builds import Record, key_of

if TYPE_CHECKING:
    from breadcrumbs.sql.steps.statements import Statement

TEMPORARY = frozenset(["temp", "temporary"])
OWN_SQL = "select 1 as breadcrumbs_own_sql"  # stands for the model's query, within a materialization's statement


@dataclasses.dataclass
class Guard:
    """Passes on the statements of one node, or of one operation."""

    session: Session
    link: AdapterLink
    turn: threading.RLock  # for our one connection. Its holder may be waiting for this thread's transaction
    watched: Watched
    work: NodeBuild | None = None  # while it is being built
    _temporary: set[str] = dataclasses.field(default_factory=set)

    @property
    def _only_on_tables(self) -> frozenset[str]:
        return dialect_named(self.session.warehouse.dialect).only_on_tables

    def send(self, part: Part, sql: str, variables: Collection[str] = ()) -> str:
        """Returns the SQL to run. `variables` are those of Python, which DuckDB lets SQL read as tables."""
        from breadcrumbs.sql.steps.replace_tables import replace_tables
        from breadcrumbs.sql.steps.statements import read_statements

        session, sql, dialect = self.session, str(sql), self.session.warehouse.dialect
        own = part == "materialization" and self.work and self.work.sql
        outline = sql.replace(own.strip(), OWN_SQL) if own else sql
        statements = read_statements(outline, dialect)
        self._keep_tables(statements)
        kept = {statement: self._may_run(statement) for statement in statements}
        for statement, runs in kept.items():
            reads = [n for n in statement.reads if n.relation.schema or n.relation.name not in variables]
            reads += [
                name for name in statement.reads if name not in reads and session.locations.node_at(name.relation)
            ]
            noted = dataclasses.replace(statement, reads=tuple(reads), creates=statement.creates and runs)
            self.watched.statements.append((part, noted))
            read = filter(None, (session.locations.node_at(name.relation) for name in reads))
            sources = [node for node in read if node.kind == "source" and session.writes]
            if not all(map(session.sources.is_ready, sources)):
                with self.turn:
                    session.ready(sources)
        if own:  # dbt's own macros send these too, in forms that we may not follow
            kept = {statement: runs or not self._reaches_out(statement) for statement, runs in kept.items()}
        self.watched.left_out += [statement for statement, runs in kept.items() if not runs]
        if part == "materialization":
            if all(kept.values()):
                return sql
            confined = replace_tables(outline, dialect, lambda _: None, keep=kept.get)
            return confined.replace(OWN_SQL, own.strip()) if own else confined
        sql = replace_tables(sql, dialect, self._moved, self._visible, kept.get, self._moved_target)
        if any(runs and statement.kind != "query" for statement, runs in kept.items()):
            self.watched.ran.append((part, sql))
        return sql

    def keep_tables(self, query: str) -> None:
        """Makes ordinary tables of the models that a query needs as such. The query itself is sent as it is."""
        from breadcrumbs.sql.steps.statements import read_statements

        if words_in(query) & self._only_on_tables:
            self._keep_tables(read_statements(query, self.session.warehouse.dialect))

    def make_table(self, relation: Relation) -> None:
        """Gives a model with shared capsules the ordinary table that the user's code takes it for."""
        record = self.session.builds.get(relation)
        if record is None or not record.shared or self.session.request.schema:
            return
        # On dbt's own connection the switch is part of its transaction, which may have been rolled back since.
        if not self.link.shares_connection and self.link.cached_kind(record.relation) == "table":
            return
        if not self.link.let_go_of([record.relation], committing_writes=False):
            raise DbtRuntimeError(
                f"A statement needs {record.name} as a table, and dbt's transaction has already read it as a view. "
                f"Set `capsule_storage: inline` on {record.name}."
            )
        with self.turn, watch.watching(None):
            if make_inline(self.link.warehouse_within(self.session.warehouse), record.relation):
                self.link.cache_as(record.relation, "table")

    def _keep_tables(self, statements: "Sequence[Statement]") -> None:
        for statement in statements:
            relations = [name.relation for name in statement.targets]
            if statement.kind not in ("query", "write") or statement.words & {*self._only_on_tables, "references"}:
                named = (record.relation for record in self.session.builds if record.shared)
                relations += [relation for relation in named if relation.name.lower() in statement.words]
            for relation in relations:
                node = self.session.locations.node_at(relation)
                self.make_table(self.session.relation(node) if node else relation)

    def _may_run(self, statement: "Statement") -> bool:
        """Whether to send it. A replay changes only the model that it is building."""
        if not self.session.request.schema or statement.kind == "query":
            return True
        if statement.kind == "setting":
            return not statement.words & {"create", "drop", "alter"} or bool(statement.words & TEMPORARY)
        if statement.kind != "write":
            return statement.kind == "upkeep" and bool(statement.words & {"begin", "commit"})
        targets = [self._moved_target(name.relation) or name.relation for name in statement.targets]
        if statement.creates and statement.words & TEMPORARY:
            self._temporary |= set(map(key_of, targets))
        return bool(targets) and all(key_of(target) in self._temporary or self._is_own(target) for target in targets)

    def _reaches_out(self, statement: "Statement") -> bool:
        """Whether it grants or revokes, or writes to a table of the project or of another schema than the replay's."""
        names = [name.relation for name in statement.targets]
        names = [name for name in names if name.schema.lower() not in (self.session.request.schema, *TEMPORARY)]
        is_grant = statement.kind == "upkeep" and bool(statement.words & {"grant", "revoke"})
        return is_grant or any(name.schema or self.session.locations.node_at(name) for name in names)

    def _is_own(self, relation: Relation) -> bool:
        node = self.session.locations.node_at(relation)
        in_replay = relation.schema.lower() == self.session.request.schema
        return in_replay and self.work is not None and node in (None, self.work.node)

    def _moved(self, relation: Relation) -> Relation | None:
        return self.session.locations.moved(relation) if self.session.writes else None

    def _moved_target(self, relation: Relation) -> Relation | None:
        node = self.session.locations.node_at(relation)
        return self._moved(relation) if node and node.kind != "source" else None

    def _visible(self, relation: Relation, statement: "Statement") -> Sequence[str] | None:
        """Lists the columns that a statement is to see. Gives None where it names a hidden one, and so wants it."""
        record = self._record_at(relation)
        hidden = {name.lower() for name in record.hidden} if record else set()
        if not (record and hidden) or statement.words & {*hidden, *self._only_on_tables, "_metadata"}:
            return None
        # Through dbt's own connection, whose transaction may have made the table.
        adapter = self.link.adapter
        with watch.watching(None):
            listed = type(adapter).get_columns_in_relation  # the instance's own hides them
            columns = listed(adapter, self.link.relation(record.relation))
        names = [column.name for column in columns if column.name.lower() not in hidden]
        return names if len(names) < len(columns) else None

    def _record_at(self, relation: Relation) -> Record | None:
        record = self.session.builds.get(relation)
        if not (self.work and record and record.key == self.work.record.key):
            return record
        return self.work.record if self.work.options.trace is True else None
