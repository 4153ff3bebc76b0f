"""Lists who reads the models: metrics, marts (saved queries), reports (exposures) and consumers."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from breadcrumbs.declared.manifest import Manifest, meta_of
from breadcrumbs.declared.settings import Strict, validated

KINDS = {"metrics": "metric", "saved_queries": "mart", "exposures": "report"}


class Consumer(Strict):
    """A person or team that has declared its use of a model or a report."""

    name: str
    email: str = ""
    use_case: str = ""


class Uses(Strict):
    """What `meta.breadcrumbs` of an exposure, a saved query or a metric declares."""

    columns: list[str] = []  # as `model.column`; a model none of whose columns is named is used whole
    marts: list[str] = []  # dbt lets an exposure depend on a metric, but not on a saved query
    consumers: list[Consumer] = []


@dataclass(frozen=True)
class ModelReader:
    """A metric, saved query or exposure, and who uses it."""

    id: str  # in the graph
    type: str
    name: str
    entry: Mapping[str, Any]
    uses: Uses


def consumers_of(options: Any, place: str) -> list[Consumer]:
    listed = [{"name": one} if isinstance(one, str) else one for one in options.get("consumers") or ()]
    return [validated(Consumer, one, f"A consumer of {place}") for one in listed]


def readers(manifest: Manifest) -> Iterator[ModelReader]:
    for part, kind in KINDS.items():
        for entry in manifest.data.get(part, {}).values():
            meta = meta_of(entry)
            options = {name: meta[name] for name in Uses.model_fields if name in meta} | (meta.get("breadcrumbs") or {})
            options["consumers"] = consumers_of(options, entry["name"])
            uses = validated(Uses, options, f"meta.breadcrumbs of {entry['name']}")
            yield ModelReader(f"{kind}:{entry['name']}", kind, entry["name"], entry, uses)


def reader_id(dbt_id: str) -> str | None:
    kind, _, name = dbt_id.split(".", 2)
    known = {"metric": "metric", "saved_query": "mart", "exposure": "report"}
    return f"{known[kind]}:{name}" if kind in known else None


def plain_key(name: str) -> str:
    return re.sub(r"\W+", "_", name.lower(), flags=re.ASCII).strip("_") or name.encode().hex()
