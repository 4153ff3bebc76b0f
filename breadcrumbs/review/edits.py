"""Tells whether a node's code is other than what a record describes, leaving out what cannot change a row."""

from collections.abc import Callable
from dataclasses import dataclass

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import has_contract
from breadcrumbs.declared.survey import Compiled
from breadcrumbs.engines import Warehouse
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sql.steps.binding.mentions import spelling
from breadcrumbs.sql.steps.replace_tables import replace_tables
from breadcrumbs.sql.text import Column, Relation, words_in
from breadcrumbs.state.catalog.code import BRANCHES, CALLED, SETTINGS, TEMPLATE, UNPROVEN, Codebase, settings_hash
from breadcrumbs.state.catalog.locations import Locations
from breadcrumbs.state.catalog.watched import HOOKS, hook_texts
from breadcrumbs.state.history.contract import contracts
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.util import clock

Find = Callable[[Relation], Node | Record | None]  # what a table's name in some SQL stands for
OTHER_SQL = "its compiled SQL changed"
OTHER_SETTINGS = {"seed": "its file or its config changed", "python": "its function or its inputs changed"}


@dataclass(frozen=True)
class Edit:
    """How a node's code differs."""

    reason: str
    certain: bool = True  # otherwise only compiling it against the warehouse can tell
    later: bool = False  # it may act in later builds or deliveries, where a review cannot see it
    now: bool = True  # it may change the rows that there are


def spelt(sql: str, dialect: str, find: Find) -> list[str]:
    """Gives a query's tokens, with each of the project's tables under its node's name, wherever it is kept."""

    def named(relation: Relation) -> Relation | None:
        return Relation("project", found.name) if (found := find(relation)) else None

    return spelling(replace_tables(sql, dialect, named), dialect)


class ProjectCode:
    """One version of the project's code, to be held against records: the ledger's, or those of another version."""

    def __init__(self, project: ParsedProject, warehouse: Warehouse) -> None:
        self.project, self.dialect = project, warehouse.dialect
        self.locations = Locations.read(project, warehouse)
        self.base = Codebase(project, warehouse, self.locations)
        self.find: Find = Locations(project.manifest, self.dialect, project.settings.ledger_schema).node_at
        self.contracts = contracts(project.manifest)

    def as_record(self, node: Node) -> Record:
        """Describes a node as its build would. A materialization that is not all dbt's may call any macro."""
        record = Record(node.name, node.kind, self.locations.current(node), node.materialized, cut=clock.today())
        if node.kind == "source":
            code = {SETTINGS: settings_hash(self.project, self.base.settings, node).stored}
            return record.but(code=code, contract=has_contract(node), columns=self._declared_columns(node))
        declared = self.base.declared
        if self.base.plain.replaced_macro(node.entry) or declared.has_own_materialization(node):
            record = record.but(macros=declared.macro_names(), variables=declared.variable_names())
        offline = self._offline(node)
        code = {part: found.stored for part, found in declared.parts(node, record).items()}
        code |= {"sql": (offline.sql or [""])[0], "start": self.project.survey.start_settings or ""}
        if any(hook_texts(node.config, name) for name in HOOKS):
            code["hooks"] = (offline.hooks or ["not known"])[0]
        record = record.but(code=code, sql=next(iter(offline.branches), None))
        return record.but(code=self.base.with_marks(node, record))

    def edit(self, node: Node, old: Record, find: Find) -> Edit | None:
        """Says how the node differs from the record. `find` knows the tables that the record's SQL names."""
        if (node.kind == "source") != (old.kind == "source"):
            return Edit(f"it was a {old.kind}")
        if node.kind == "source":
            return self._of_source(node, old)
        if "sql" not in old.code:
            return Edit(f"its code is not known, since {old.code.get(UNPROVEN, 'no run has recorded it')}", False, True)
        if self._has_other_settings(node, old):
            return Edit(OTHER_SETTINGS.get(node.kind, "its config changed"), later=True)
        if node.kind != "python" and not old.macros and (replaced := self.base.plain.replaced_macro(node.entry)):
            return Edit(replaced, later=True)
        change = self.base.change(node, old.but(code=self._without_idle_changes(node, old, find)))
        if change and not change.certain and self._is_compiled(node):  # only on-run-start is not, and no side runs it
            change = None
        if change is None and (node.materialized != "incremental" or self.base.is_unedited(old)):
            return None
        if not (change and change.certain) and self._has_same_template(node, old):
            return None
        found = Edit(change.reason, change.certain, later=True) if change else None
        return self._of_incremental(node, old, find, found) if node.materialized == "incremental" else found

    def _of_source(self, node: Node, old: Record) -> Edit | None:
        is_other = self._has_other_settings(node, old)
        if has_contract(node) != old.contract or (is_other and not old.contract):
            return Edit("it is declared otherwise")
        if old.contract and self._declared_columns(node) != old.columns:
            return Edit("its contract has other columns", later=is_other)
        return Edit("its contract changed", later=True, now=False) if is_other else None

    def _of_incremental(self, node: Node, old: Record, find: Find, found: Edit | None) -> Edit | None:
        """Looks at both of its queries, of which a build shows only one."""
        if len(self._offline(node).branches) < 2 or BRANCHES not in old.code:
            return found or Edit("the project changed, and its incremental query is not on record", False, True)
        (both, apart), (same_both, same_apart) = old.code[BRANCHES].split(), self.base.branches(node).split()
        if both == same_both:
            return found
        if self._has_same_sql(node, old, find):
            return found or Edit("its incremental query changed", later=True)
        return Edit(OTHER_SQL, later=apart != same_apart)

    def _without_idle_changes(self, node: Node, old: Record, find: Find) -> dict[str, str]:
        """Gives the record's code as if it had today's comments, grants and the like."""
        code, offline = dict(old.code), self._offline(node)
        parts = self.base.declared.parts(node, old)
        calls_functions = any(parent not in self.project.manifest.nodes for parent in node.parents)
        idle = ["period", *(["config"] if SETTINGS in code and not calls_functions else [])]
        code |= {part: parts[part].stored for part in idle if part in parts}
        if offline.sql and code["sql"] not in offline.sql and self._has_same_sql(node, old, find):
            code["sql"] = offline.sql[0]
        return code

    def _has_same_sql(self, node: Node, old: Record, find: Find) -> bool:
        now, then = self._offline(node).branches, old.afresh.sql
        if not (now and then and node.entry.get("language") == "sql"):
            return False
        return spelt(now[0], self.dialect, self.find) == spelt(then, self.dialect, find)

    def _has_other_settings(self, node: Node, old: Record) -> bool:
        now = settings_hash(self.project, self.base.settings, node)
        return SETTINGS in old.code and old.code[SETTINGS] not in now.forms

    def _has_same_template(self, node: Node, old: Record) -> bool:
        """Whether its Jinja is rendered from just what it was. One that can see dbt's graph may read anything."""
        if TEMPLATE not in old.code or old.code[TEMPLATE] not in self.base.template(node, old).forms:
            return False
        texts = [*self.base.settings.jinja_of(node), old.code.get(CALLED, "")]
        return "graph" not in words_in(" ".join([*texts, *self.base.settings.macros_named(texts).values()]))

    def _is_compiled(self, node: Node) -> bool:
        offline = self._offline(node)
        return (bool(offline.sql) or node.kind == "seed") and offline.hooks is not None and not offline.cut

    def _offline(self, node: Node) -> Compiled:
        return self.project.survey.compiled.get(node.id, Compiled())

    def _declared_columns(self, node: Node) -> tuple[Column, ...]:
        contract = self.contracts.get(node.name)
        return tuple(Column(column.name, column.type) for column in contract.columns) if contract else ()
