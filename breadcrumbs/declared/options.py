"""Defines what `meta.breadcrumbs` may say on a model, and on a source that has no contract."""

from dataclasses import replace
from typing import Any, Literal

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.settings import Meaning, Names, Storage, Strict, validated
from breadcrumbs.sql.capsule import TRACE
from breadcrumbs.sql.dialects import DIALECTS
from breadcrumbs.util.digests import digest

METRIC_VIEW = "metric_view"  # its body is YAML, and it can be read only by its measures


class Track(Strict):
    """How a tracked table's rows are told apart, and which column moves whenever one is written."""

    key: Names = ()
    cursor: str | None = None


class ModelOptions(Strict):
    """A model's `meta.breadcrumbs`."""

    trace: bool | Literal["manual"] = True
    trace_column: str = TRACE
    src_set: Meaning | None = None
    capsule_storage: Storage | None = None
    rollup: dict[str, Any] | None = None
    consumers: list[Any] = []  # read by lineage
    track: bool | Track | None = None


class Validity(Strict):
    """The columns of a source that is already an SCD2 or dual SCD2 table."""

    valid_from: str
    valid_to: str
    known_from: str | None = None
    known_to: str | None = None
    surrogate_key: str | None = None
    key: list[str] | str | None = None  # the business key: the columns that the versions of one row share
    end: Literal["exclusive", "inclusive"] = "exclusive"


class SourceOptions(Strict):
    """The `meta.breadcrumbs` of a source without a contract."""

    fingerprint: str | None = None  # an aggregate over the table that changes whenever its rows do
    history: Validity | None = None
    track: bool | Track | None = None


def model_options(node: Node) -> ModelOptions:
    options = validated(ModelOptions, node.options, f"meta.breadcrumbs of {node.name}")
    is_traceable = _can_hold_capsule(node) and not why_left_alone(node)
    return options if is_traceable else options.model_copy(update={"trace": False})


def is_managed(node: Node) -> bool:
    """Whether the engine may change a model's rows when no run does."""
    return node.adapter in DIALECTS and node.materialized in DIALECTS[node.adapter].managed_materializations


def holds_history(node: Node) -> bool:
    """Whether a model's rows rest on its earlier runs, as those of an incremental model or a dbt snapshot do."""
    made_anew = ("source", "seed", "ephemeral", "view", "table", "external", "table_function")
    return node.materialized not in made_anew and not is_managed(node)


def may_drift(node: Node) -> bool:
    """Whether a model is incremental and should equal its full refresh, as one with `full_refresh: false` need not."""
    return node.materialized == "incremental" and node.config.get("full_refresh") is not False


def as_replayed(node: Node) -> Node:
    """Gives a materialized view as the table that a replay stores in its place, which is untraced as the view is."""
    if node.adapter not in DIALECTS or node.materialized not in DIALECTS[node.adapter].tables_in_replays:
        return node
    meta = {**node.meta, "breadcrumbs": {**node.options, "trace": False}}
    return replace(node, entry={**node.entry, "config": {**node.config, "materialized": "table", "meta": meta}})


def why_left_alone(node: Node) -> str | None:
    """Says why a model gets no capsule, where none that we gave its rows could be relied on."""
    if is_managed(node):
        return f"it is a {node.materialized.replace('_', ' ')}, whose rows the engine keeps up by itself"
    if node.entry.get("language") == "python" and node.adapter in DIALECTS and DIALECTS[node.adapter].runs_python_apart:
        return "it is Python, whose table cannot be rewritten safely on this engine"
    return None


def _can_hold_capsule(node: Node) -> bool:
    """Whether a model's output can store a capsule. dbt-duckdb can also make it a function, or a text file."""
    if node.materialized != "external":
        return node.materialized != "table_function"
    written_as = node.config.get("format") or str(node.config.get("location") or "").rpartition(".")[2]
    return written_as not in ("csv", "json")


def source_options(node: Node) -> SourceOptions:
    return validated(SourceOptions, node.options, f"meta.breadcrumbs of {node.name} (a contract needs a `key`)")


def is_in_place(node: Node) -> bool:
    """Whether it is a source whose table shows only its latest rows: it has no contract, and no SCD2 columns."""
    return node.materialized == "source" and not has_contract(node) and not source_options(node).history


def has_contract(node: Node) -> bool:
    return node.kind == "source" and "key" in node.options


def code_version(project: ProjectConfig, node: Node) -> str:
    """Gives a text that changes with a pandas asset's function, its inputs or its file."""
    file, asset = project.dir / node.entry["original_file_path"], node.config["asset"]
    return digest(asset["function"], asset["inputs"], file.read_bytes().hex() if file.is_file() else None)
