"""Decides whether a node's code is what last built it: by the project's fingerprint, or else by what it compiles to."""

import datetime as dt
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import is_managed
from breadcrumbs.declared.survey import Compiled
from breadcrumbs.engines import Warehouse
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sql.text import words_in
from breadcrumbs.state.catalog.declared_code import PARTS, DeclaredCode, among, filled
from breadcrumbs.state.catalog.locations import Locations
from breadcrumbs.state.catalog.plain_nodes import PlainNodes
from breadcrumbs.state.catalog.row_settings import RowSettings
from breadcrumbs.state.catalog.watched import HOOKS, Watched, hook_texts
from breadcrumbs.state.ledger.builds import EXPORTS, Record, key_of
from breadcrumbs.util.digests import Hashed, digest, hashed, keyed_digest
from breadcrumbs.util.secrets import SHORTEST_TELLING

CUT_VARIABLE = "breadcrumbs_cut"
PARTIAL = "dbt built it from only some rows"
OPERATED_ON = "an operation wrote to it"
DISPROVEN = "a full rebuild gave other rows"
WRITTEN_MEANWHILE = " was written to during its build"  # follows a source's name
VERDICTS = 2  # raise it when the ledger keeps more of how tests came out, so that they all run again
EPHEMERAL = "__dbt__cte__"
UNPROVEN = "unproven"  # in a record's code: why its rows are not known to be what the code gives
OVERWRITTEN = "overwritten"  # what wrote to its table after it was built
PORTABLE = "portable"  # its SQL and hooks as in any schema; always keyed, where `code_hash` is keyed at times
# What a review tells an edit by. No run's decision rests on these.
SETTINGS = "settings"  # those that decide its rows
TEMPLATE = "template"  # all that its Jinja is rendered from, where its stored SQL does not show every branch
CALLED = "called"  # the names of the macros and variables that its Jinja was seen to use
BRANCHES = "branches"  # the SQL of an incremental model's two
PROJECT_HOOKS = "project hooks"
HEADER = "header"  # it ran a `sql_header`, of which the ledger has no text
LEFT_OUT = "left out"  # in a trial: what a statement that was not run would have written to


@dataclass(frozen=True)
class CodeChange:
    """Why a node's code is not, or may not be, what last built it."""

    reason: str
    certain: bool = True  # otherwise only compiling it in a run can tell


class Codebase:
    """The project's code as it is now, to be held against the ledger's records."""

    def __init__(
        self, project: ParsedProject, warehouse: Warehouse, locations: Locations, cut: dt.date | None = None
    ) -> None:
        """Holds the code at a cut. Without one, each model is taken at the cut that it was built for."""
        self.project = project
        self.survey = project.survey
        self.declared = DeclaredCode(project, warehouse, locations)
        self.settings = RowSettings(project.manifest, project.dir)
        self.locations = locations
        self.plain = PlainNodes(project, warehouse)
        self.main_names: dict[str, str] = {}  # how dbt writes this target's source views, and the main target's
        self.cut = cut

    def change(self, node: Node, old: Record, compiled_sql: str | None = None) -> CodeChange | None:
        """Why the code may not be what built `old`. `compiled_sql` is what it has just compiled to, in a run."""
        if UNPROVEN in old.code and not (is_managed(node) and "sql" in old.code):  # of which only the rows are
            return CodeChange(old.code[UNPROVEN])
        parts = self.declared.parts(node, old)
        for part, reason in PARTS.items():
            if old.code.get(part) not in (parts[part].forms if part in parts else (None,)):
                return CodeChange(reason)
        # We built it ourselves, and so have no list of the macros that dbt would have called.
        if old.sql and not old.macros and (replaced := self.plain.replaced_macro(node.entry)):
            return CodeChange(replaced)
        if self.cut and old.code.get("cut", str(self.cut)) != str(self.cut):
            return CodeChange("it reads the cut, which moved")
        now = () if compiled_sql is None else self.declared.hashed(self.as_in_main(compiled_sql)).forms
        # An incremental model compiles differently once its table exists.
        if now and not old.keeps_history and old.code["sql"] not in now:
            return _new_sql(node)
        if node.kind == "python" or self.is_unedited(old):
            return None
        return self._compiled_change(node, old, now)

    def is_unedited(self, old: Record) -> bool:
        """Whether the project is as it was when the record's code was last shown to be what built it."""
        return bool(old.fingerprint) and old.fingerprint == self.fingerprint(old.environment)

    def _compiled_change(self, node: Node, old: Record, now: Iterable[str]) -> CodeChange | None:
        offline = self._offline(node, old)
        sql = [old.code["sql"]] if node.kind == "seed" else [*(offline.sql or ()), *now]
        has_hooks = any(hook_texts(node.config, name) for name in HOOKS)
        hooks, start = offline.hooks if has_hooks else [""], self.survey.start_settings
        if sql and old.code["sql"] not in sql:
            return _new_sql(node)
        if hooks and old.code.get("hooks", "") not in hooks:
            return CodeChange("its hooks changed")
        if start not in (None, old.code["start"]):
            return CodeChange("what on-run-start sets or defines has changed")
        if not sql or not hooks or start is None:
            return CodeChange("the project changed, and only a run can compile its Jinja", certain=False)
        return None

    def _offline(self, node: Node, old: Record) -> Compiled:
        found = self.survey.compiled.get(node.id, Compiled())
        return found if found.cut in (None, str(self.cut or old.cut)) else Compiled()

    def recorded(self, node: Node, record: Record, compiled_sql: str | None, watched: Watched) -> Record:
        """The record with the code that is building it."""
        record = record.but(
            macros=tuple(sorted(watched.macros)),
            variables=tuple(sorted(watched.variables)),
            environment=tuple(sorted(watched.environment)),
            secrets=self.secrets(node, watched, record.sql),
        )
        hashed, hooks = self.declared.hashed, watched.rendered(node.config)
        parts = self.declared.parts(node, record)
        same_anywhere = [parts[part].stored for part in sorted(parts.keys() - {"engine", "period"})]
        texts = [self._portable(text or "", node, watched.cut) for text in (compiled_sql, *hooks[0], *hooks[1])]
        same_anywhere += [hashed(text, secret=_holds(text, record.secrets)).stored for text in texts]
        parts["sql"] = hashed(self.as_in_main(compiled_sql), secret=_holds(compiled_sql, record.secrets))
        if any(hooks):
            parts["hooks"] = hashed(
                [list(map(self.as_in_main, texts)) for texts in hooks], secret=watched.hooks_read_environment
            )
        code = {part: found.stored for part, found in parts.items()} | {"start": self.survey.start_settings or ""}
        code[CALLED] = " ".join(sorted(watched.called))
        code[PORTABLE] = keyed_digest(self.project.key, texts)
        code |= {part: record.code[part] for part in (EXPORTS, LEFT_OUT) if part in record.code}
        return self.confirmed(node, record.but(code=code, code_hash=digest(same_anywhere)), watched)

    def confirmed(self, node: Node, record: Record, watched: Watched | None = None) -> Record:
        """Notes that the code was shown to be the same, so that the project's fingerprint will do next time."""
        if (watched and watched.cut) or self._offline(node, record).cut:
            record = record.but(code={**record.code, "cut": str(self.cut)})
        if watched and "materialization" not in record.code:
            record = record.but(environment=tuple(sorted({*record.environment, *watched.environment})))
        record = record.but(code=self.with_marks(node, record))
        unlisted = watched is not None and not watched.environment <= set(record.environment)
        return record.but(fingerprint="" if unlisted else self.fingerprint(record.environment))

    def with_marks(self, node: Node, record: Record) -> dict[str, str]:
        """Gives the record's code with what a review tells an edit by."""
        code = {part: text for part, text in record.code.items() if part not in (TEMPLATE, BRANCHES, PROJECT_HOOKS)}
        code[SETTINGS] = settings_hash(self.project, self.settings, node).stored
        code |= {HEADER: "yes"} if node.config.get("sql_header") else {}
        offline = self.survey.compiled.get(node.id, Compiled())
        if node.kind in ("model", "snapshot") and (len(offline.branches) != 1 or offline.hooks is None):
            code[TEMPLATE] = self.template(node, record).stored
        if len(offline.branches) > 1:
            code[BRANCHES] = self.branches(node)
        return code | ({PROJECT_HOOKS: self.project_hooks.stored} if self.project_hooks else {})

    def template(self, node: Node, record: Record) -> Hashed:
        """Hashes all in the project that a node's Jinja is rendered from, short of dbt's `graph`.

        Of the macros and variables, those count that it names or was seen to use. Where no build saw that, all do.
        """
        manifest, variables = self.project.manifest, self.survey.variables
        own, macros = self.settings.inlined(node), self.settings.macros_digest
        if CALLED in record.code:
            texts = [*self.settings.jinja_of(node), record.code[CALLED]]
            named = self.settings.macros_named(texts)
            read = " ".join([*texts, *named.values()])
            names = [name for name in self.declared.variable_names() if name in read]
            macros, variables = digest(named), [among(layer, names) for layer in variables]
        written = [[one.entry.get("raw_code"), filled(one.config), filled(one.columns)] for one in own]
        places = sorted(key_of(one.relation) for one in (node, *manifest.inputs(node)))
        values = {name: self.project.environment.get(name) for name in record.environment}
        shared = [macros, variables, self.survey.dispatch, self.survey.version]
        return self.declared.hashed([written, places, shared, values], secret=bool(values))

    def branches(self, node: Node) -> str:
        """Hashes an incremental model's two queries, whatever their layout, and then the part in which they differ."""
        from breadcrumbs.sql.steps.binding.mentions import spelling

        both = [spelling(text, self.project.adapter) for text in self.survey.compiled[node.id].branches]
        apart = both
        for _ in ("start", "end"):
            shared = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(*apart, strict=False))))
            apart = [tokens[shared:][::-1] for tokens in apart]
        return f"{digest(both)} {digest(apart)}"

    @cached_property
    def project_hooks(self) -> Hashed | None:
        texts = self.settings.project_hooks()
        variables = self.survey.variables if "var" in words_in(" ".join(texts)) else None
        return self.declared.hashed([texts, variables]) if texts else None

    def fingerprint(self, environment: Iterable[str]) -> str:
        """Gives the project's fingerprint, if it has one, with the variables that a node read only when it ran."""
        values = {name: self.project.environment.get(name) for name in environment}
        return self.survey.fingerprint and keyed_digest(self.project.key, self.survey.fingerprint, values)

    def secrets(self, node: Node, watched: Watched, sql: str | None) -> dict[str, str]:
        """Gives the values from the environment that the node's Jinja read, or may have had from some config."""
        environment, names = self.project.environment, self.survey.parsed_environment
        short = [name for name in names if 0 < len(environment.get(name, "")) < 2 * SHORTEST_TELLING]
        near = (node, *self.project.manifest.inputs(node)) if short else ()
        settings = repr([(one.config, one.meta, one.columns, one.entry.get("source_meta")) for one in near])
        by_chance = {name for name in short if environment[name] not in settings}  # as `prod` may be in any SQL
        return self.project.secrets.of(set(names) - by_chance) | self.project.secrets.of(watched.environment, sql or "")

    def tests_hash(self, node: Node) -> str:
        """Changes when one of the node's dbt tests may have. Empty where it has none."""

        def code(test: Mapping[str, Any]) -> object:
            if test["resource_type"] == "unit_test":
                return test.get("checksum")
            compiled = self.survey.compiled.get(test["unique_id"], Compiled())
            cut = compiled.cut and str(self.cut)
            return compiled.sql[0] if compiled.sql else self.fingerprint(()), cut, filled(test["config"])

        tests = {test["unique_id"]: code(test) for test in self.project.manifest.tests_over.get(node.id, ())}
        return digest(VERDICTS, tests) if tests else ""

    def as_in_main(self, text: str | None) -> str | None:
        """The text as a survey has it, which is taken with no warehouse to say whether this is the main target."""
        for own, main in self.main_names.items():
            text = text and text.replace(own, main)
        return text

    def _portable(self, text: str, node: Node, reads_cut: bool) -> str:
        """The text as it would be in any schema and at any cut."""
        for other in (node, *self.project.manifest.inputs(node)):
            relation = self.locations.of(other)
            for quote in '"`':
                parts = (part for part in (relation.catalog, relation.schema, relation.name) if part)
                name = re.escape(".".join(f"{quote}{part}{quote}" for part in parts))
                text = re.sub(f"(?<!'){name}", other.id, text)  # as a literal, the name is a value
            if not relation.catalog:  # dbt-spark quotes nothing, so its name is also the one that a user would type
                for name in (relation.label, self.locations.current(other).label):
                    text = re.sub(rf"""(?<![\w.'"]){re.escape(name)}\b""", other.id, text)
        if not self.locations.replay and EPHEMERAL in text:  # a replay drops aliases
            for other in self.project.manifest.nodes.values():
                if other.materialized == "ephemeral" and other.relation.name != other.name:
                    text = re.sub(rf"{EPHEMERAL}{re.escape(other.relation.name)}\b", EPHEMERAL + other.name, text)
        return text.replace(str(self.cut), CUT_VARIABLE) if reads_cut else text


def settings_hash(project: ParsedProject, settings: RowSettings, node: Node) -> Hashed:
    from_environment = (project.environment.get(name, "") for name in project.survey.parsed_environment)
    return hashed(project.key, settings.of(node), from_environment)


def _holds(text: str | None, secrets: Iterable[str]) -> bool:
    return any(value in (text or "") for value in secrets)


def _new_sql(node: Node) -> CodeChange:
    return CodeChange(PARTS["python"] if node.entry.get("language") == "python" else "its compiled SQL changed")
