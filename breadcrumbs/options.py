"""Defines what `meta.breadcrumbs` may say on a model, and on a source that has no contract."""

from typing import Any, Literal

from breadcrumbs.capsule import TRACE
from breadcrumbs.manifest import Node
from breadcrumbs.settings import Meaning, Storage, Strict, validated


class ModelOptions(Strict):
    trace: bool | Literal["manual"] = True
    trace_column: str = TRACE
    src_set: Meaning | None = None
    capsule_storage: Storage | None = None
    rollup: dict[str, Any] | None = None
    consumers: list[Any] = []  # read by lineage


class Validity(Strict):
    """The columns of a source that is already an SCD2 or dual SCD2 table."""

    valid_from: str
    valid_to: str
    known_from: str | None = None
    known_to: str | None = None
    surrogate_key: str | None = None
    end: Literal["exclusive", "inclusive"] = "exclusive"


class SourceOptions(Strict):
    fingerprint: str | None = None  # an aggregate over the table that changes whenever its rows do
    history: Validity | None = None


def model_options(node: Node) -> ModelOptions:
    options = validated(ModelOptions, node.options, f"meta.breadcrumbs of {node.name}")
    return options if _can_hold_capsule(node) else options.model_copy(update={"trace": False})


def _can_hold_capsule(node: Node) -> bool:
    """dbt-duckdb can also make a model a function, or a text file."""
    if node.materialized != "external":
        return node.materialized != "table_function"
    written_as = node.config.get("format") or str(node.config.get("location") or "").rpartition(".")[2]
    return written_as not in ("csv", "json")


def source_options(node: Node) -> SourceOptions:
    return validated(SourceOptions, node.options, f"meta.breadcrumbs of {node.name} (a contract needs a `key`)")


def has_contract(node: Node) -> bool:
    return node.kind == "source" and "key" in node.options
