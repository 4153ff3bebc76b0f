"""Hashes what is known of a node's code without compiling it: its config, seed, materialization and engine."""

import datetime as dt
import hashlib
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.survey import VERSION
from breadcrumbs.engines import Warehouse
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.catalog.locations import Locations
from breadcrumbs.state.ledger.builds import Record, key_of
from breadcrumbs.util import clock
from breadcrumbs.util.digests import Hashed, hashed, without_secrets

# Settings that change no row, that are compared as rendered, or that only say where the table is.
NOT_COMPARED = ("meta", "tags", "docs", "group", "access", "enabled", "pre-hook", "post-hook", "database", "schema")
DBT_PACKAGES = ("dbt", "dbt_duckdb", "dbt_spark", "dbt_databricks", "dbt_postgres")
ENGINE_SETTINGS = (
    "settings",
    "config_options",
    "server_side_parameters",
    "session_properties",
    "extensions",
    "search_path",
    "role",
)
RESOURCE_SETTINGS = ("threads", "memory_limit", "max_memory", "temp_directory", "max_temp_directory_size")
PUBLIC_SETTINGS = ("timezone", "calendar", "default_", "integer_division", "ieee_", "spark.sql.", "ansi_mode")
BATCH_PERIODS = {"hour": "%Y-%m-%d %H", "day": "%Y-%m-%d", "month": "%Y-%m", "year": "%Y"}
# Each part, and what is said when it differs.
PARTS = {
    "version": "an earlier release built it, whose fingerprints proved less",
    "seed": "the seed's file changed",
    "python": "its Python changed",
    "engine": "the engine, dbt or a setting of the target changed",
    "config": "its config or its declared inputs changed",
    "materialization": "its materialization changed",
    "period": "a new batch is due",
}


class DeclaredCode:
    """Hashes each node's config, seed file, materialization and engine."""

    def __init__(self, project: ParsedProject, warehouse: Warehouse, locations: Locations) -> None:
        self.locations = locations
        self.project = project
        self.manifest = project.manifest
        self.survey = project.survey
        self.warehouse = warehouse
        self._parsed_values = [project.environment.get(name, "") for name in self.survey.parsed_environment]
        self._seeds: dict[str, str] = {}

    def parts(self, node: Node, record: Record) -> dict[str, Hashed]:
        """Hashes those of PARTS that the node has. `record` names the macros that its materialization called."""
        ours = self.project.settings
        options = {name: value for name, value in node.options.items() if name != "capsule_storage"}
        config = [
            filled({name: value for name, value in node.config.items() if name not in NOT_COMPARED}),
            [options, sorted(node.pii), ours.src_set, ours.select],
            list(self._declared_inputs(node)),
            _described(node),
        ]
        parts = {"version": self.hashed(VERSION), "engine": self._engine, "config": self.hashed(config)}
        if node.kind == "seed":
            parts["seed"] = self.hashed(self.seed_hash(node))
        if node.kind == "python":
            parts["python"] = self.hashed(self.file_of(node).read_bytes())
        if node.config.get("incremental_strategy") == "microbatch":
            parts["period"] = self.hashed(clock.now().strftime(BATCH_PERIODS[node.config["batch_size"]]))
        if custom := self._materialization(node, record):
            parts["materialization"] = custom
        return parts

    def macro_names(self) -> tuple[str, ...]:
        """Names all the macros that a materialization might call."""
        return tuple(sorted({undispatched(key.split(".", 2)[2]) for key in self.manifest.data["macros"]}))

    def has_own_materialization(self, node: Node) -> bool:
        return f"materialization_{node.materialized}" in self._custom_macros

    def variable_names(self) -> tuple[str, ...]:
        """Names all the variables that a materialization might read."""
        layers = (
            one for layer in self.survey.variables for one in (layer, *layer.values()) if isinstance(one, Mapping)
        )
        return tuple(sorted({name for layer in layers for name in layer}))

    def hashed(self, value: object, *, secret: bool = False) -> Hashed:
        return hashed(self.project.key, value, self._parsed_values, secret=secret)

    def seed_hash(self, node: Node) -> str:
        """Hashes a seed's file. dbt's own checksum of a large one is only its path."""
        if node.id not in self._seeds:
            with self.file_of(node).open("rb") as file:
                self._seeds[node.id] = hashlib.file_digest(file, "sha256").hexdigest()[:12]
        return self._seeds[node.id]

    def file_of(self, node: Node) -> Path:
        return self.project.dir / (node.entry.get("root_path") or "") / node.entry["original_file_path"]

    def _declared_inputs(self, node: Node) -> Iterator[str]:
        for key in sorted(set(node.entry.get("depends_on", {}).get("nodes", ()))):
            parent = self.manifest.nodes.get(key)
            if parent and parent.kind == "model" and parent.materialized == "ephemeral":
                yield from self._declared_inputs(parent)
            elif parent:
                yield key_of(self.locations.current(parent))
            else:  # a function, which dbt makes
                yield str(self.manifest.data.get("functions", {}).get(key, {}).get("checksum", key))

    def _materialization(self, node: Node, record: Record) -> Hashed | None:
        """Gives the code of a project's or package's macro that stands in for one that its materialization called."""
        names = {f"materialization_{node.materialized}", *record.macros}
        custom = {key: text for name in names for key, text in self._custom_macros.get(name, {}).items()}
        if not custom:
            return None
        values = [among(layer, record.variables) for layer in self.survey.variables]
        environment = {name: self.project.environment.get(name) for name in record.environment}
        readable = [node.entry.get("description"), node.columns, node.meta, node.config.get("tags")]
        return self.hashed(
            [custom, self.survey.dispatch, values, environment, filled(readable)], secret=bool(environment)
        )

    @cached_property
    def _custom_macros(self) -> dict[str, dict[str, str]]:
        """The text of each macro that is not dbt's, by its id, under the name that dispatch would look for."""
        found: dict[str, dict[str, str]] = {}
        for key, macro in self.manifest.data["macros"].items():
            _, package, name = key.split(".", 2)
            if package not in DBT_PACKAGES:
                found.setdefault(undispatched(name), {})[key] = macro["macro_sql"]
        return found

    @cached_property
    def _engine(self) -> Hashed:
        target, settings = without_secrets(self.project.connection), dict[str, Any]()
        for name in filter(target.get, ENGINE_SETTINGS):
            given = target[name]
            settings |= {key.lower(): str(given[key]) for key in given} if isinstance(given, dict) else {name: given}
        settings = {name: value for name, value in settings.items() if name not in RESOURCE_SETTINGS}
        if self.warehouse.can.runs_in_process:
            settings.setdefault("timezone", [time.tzname, time.timezone])
        versions: tuple[str, ...] = self.warehouse.version(), version("dbt-core"), version(f"dbt-{target['type']}")
        versions += tuple(map(str, sorted(self.warehouse.settings.defaults().items())))
        # Any other setting might be a secret under a name that we do not know.
        return self.hashed([versions, settings], secret=not all(name.startswith(PUBLIC_SETTINGS) for name in settings))


def undispatched(name: str) -> str:
    """A macro's name without the adapter's, as in `duckdb__create_table_as` and `materialization_table_default`."""
    return name.rpartition("_")[0] if name.startswith("materialization_") else name.rpartition("__")[2]


def filled(value: Any) -> Any:
    """Settings in one form, whether they come from manifest.json or from dbt's objects."""
    if isinstance(value, Mapping):
        items = ((key, filled(item)) for key, item in value.items())
        return {key: item for key, item in items if item not in (None, {}, [])}
    if isinstance(value, dt.datetime):
        return value.isoformat()
    return [filled(item) for item in value] if isinstance(value, list | tuple) else value


def among(variables: Mapping[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Picks some variables out of a layer, which may also hold them by package."""
    nested = {name: among(value, names) for name, value in variables.items() if isinstance(value, Mapping)}
    given = {name: variables[name] for name in names if name in variables}
    return {**{name: found for name, found in nested.items() if found}, **given}


def _described(node: Node) -> object:
    """What the YAML says that dbt writes into the table."""
    enforced = (node.config.get("contract") or {}).get("enforced")
    persisted = any((node.config.get("persist_docs") or {}).values())
    fields = [*(("data_type", "constraints", "quote") if enforced else ()), *(("description",) if persisted else ())]
    columns = [[name, *map(column.get, fields)] for name, column in node.columns.items() if fields]
    return filled([columns, enforced and node.entry.get("constraints"), persisted and node.entry.get("description")])
