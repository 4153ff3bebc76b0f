"""Defines what `meta.breadcrumbs` may say on a model, and on a source that has no contract."""

from dataclasses import replace
from typing import Any, Literal

from pydantic import Field

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.settings import Meaning, Names, Storage, Strict, validated
from breadcrumbs.sql.capsule import TRACE
from breadcrumbs.sql.dialects import DIALECTS
from breadcrumbs.util.digests import digest

METRIC_VIEW = "metric_view"  # its body is YAML, and it can be read only by its measures


class Track(Strict):
    """How a tracked table's rows are told apart, and which column moves whenever one is written."""

    key: Names = Field(
        default=(),
        description="Pairs a row with its next version. It may repeat, or be NULL. Default: a model's `unique_key`, a"
        " dbt `unique` test or a primary key. A test on a staging model that keeps every row counts from the "
        "second capture. With none, whole rows are added and removed.",
    )
    cursor: str | None = Field(
        default=None,
        description="A column that changes whenever a row is written. With a key, only those two are then compared, "
        "and deletes are still found. An update that does not move it goes unseen until `close` or `run "
        "--verify`, which compare every column.",
    )


class ModelOptions(Strict):
    """A model's `meta.breadcrumbs`."""

    trace: bool | Literal["manual"] = Field(
        default=True, description="`false` for no capsule, or `manual` to write it with the macros."
    )
    trace_column: str = Field(
        default=TRACE, description="The capsule's name, for a model that has its own column `trace`."
    )
    src_set: Meaning | None = Field(default=None, description="Overrides the setting.")
    capsule_storage: Storage | None = Field(
        default=None, description="Overrides the setting. Choose `inline` for a table that another program writes to."
    )
    rollup: dict[str, Any] | None = Field(
        default=None,
        description="`{key: order_id, max_keys: 100}` has the last grouping add `source_keys` (its first keys, "
        "sorted), `source_keys_cut`, `source_count` and `source_run_ids`. `keys_as`, `cut_as`, `count_as`"
        " and `runs_as` rename them. `key` may be a list, or name its table.",
    )
    consumers: list[Any] = Field(
        default=[],
        description="Who reads it: each a `name`, `email` and `use_case`. Exposures, metrics and saved queries take "
        "it too.",
    )
    track: bool | Track | None = Field(
        default=None, description="Overrides the setting `track`: `true`, `false`, or how to track it."
    )


class Validity(Strict):
    """The columns of a source that is already an SCD2 table. It is read at the cut through a view, and is not copied.

    The rows are those in force at the end of the cut's day, in UTC where a value has a zone. The columns may be dates,
    timestamps or ISO text. A version that starts and ends at midnight is read as whole days. For Fivetran's history
    mode, give `_fivetran_start`, `_fivetran_end` and `end: inclusive`.
    """

    valid_from: str = Field(description="When a row version begins.")
    valid_to: str = Field(description="When it ends. NULL or far in the future is open.")
    known_from: str | None = Field(default=None, description="When it was recorded.")
    known_to: str | None = Field(default=None, description="When it was superseded.")
    surrogate_key: str | None = Field(default=None, description="A column to leave out of `*`.")
    key: list[str] | str | None = Field(
        default=None,
        description="What the versions of one row share. Two at the cut are an error. Default: the source's `unique` "
        "tests or primary key, less the columns above. With none, or `[]`, overlaps are not checked.",
    )
    end: Literal["exclusive", "inclusive"] = Field(
        default="exclusive",
        description="An inclusive end covers the day if it is a date, 23:59:59, 23:59:59.997, or 23:59:59.999 or "
        "later.",
    )


class SourceOptions(Strict):
    """The `meta.breadcrumbs` of a source without a contract."""

    fingerprint: str | None = Field(
        default=None,
        description="An aggregate that changes whenever the rows do, such as `max(updated_at)`, to spare the scan of "
        "every value. An update that does not move it goes unseen until `close` or `run --verify`. dbt's "
        "`loaded_at_field` is not used, since it shows freshness and not sameness.",
    )
    history: Validity | None = Field(default=None, description="Its own SCD2 columns.")
    track: bool | Track | None = Field(
        default=None, description="Overrides the setting `track`: `true`, `false`, or how to track it."
    )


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
