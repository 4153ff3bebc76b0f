"""Defines the trace capsule: its type, its bounds, its hashes, and the routes that it names.

This is the stored format. It imports no SQL parser, so anything may use it.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from breadcrumbs.sql.text import Column, Relation, literal, quote

TRACE = "trace"
CAPSULE_TYPE = (
    "STRUCT(src_set VARCHAR[], ops VARCHAR[], prov_hash VARCHAR, "
    'build STRUCT(run_id VARCHAR, code_ref VARCHAR, "version" VARCHAR, ts TIMESTAMP), route BIGINT)'
)

SHORT_LIST = 8  # items; up to so many, splitting a text saves nothing
MAX_OPS = 64  # older entries fold into one `earlier:<count>` in front of these
MAX_ENTRY = 160  # characters
MAX_FOLDED = 10**15  # the count stops here, so that it fits a 64-bit sum
FOLDED = "earlier:"
UNKNOWN_ROUTE = "opaque:an input row has no known route"
ID_DIGITS = 15  # hex digits of a hash that fit a signed 64-bit integer
ID_SEPARATOR = "\x1f"  # no entry holds a control character


@dataclass(frozen=True)
class Build:
    """The run that computed a row. `ts` is UTC without a zone."""

    run_id: str
    code_ref: str
    version: str
    ts: datetime


@dataclass(frozen=True)
class Route:
    """One way through the steps: the entries of `ops`, and the sorted datasets behind `src_set`."""

    ops: tuple[str, ...]
    datasets: tuple[str, ...]

    @cached_property
    def id(self) -> int:
        """`trace.route`. Each half is hashed apart, so that SQL can look one up while it computes the other."""
        return content_id("ops", self.ops) ^ content_id("datasets", self.datasets)


def content_id(kind: str, texts: Iterable[str]) -> int:
    content = f"{kind}:{ID_SEPARATOR.join(texts)}"
    return int(hashlib.sha256(content.encode()).hexdigest()[:ID_DIGITS], 16)


def prov_hash(tags: Iterable[str]) -> str:
    return hashlib.sha256("|".join(sorted(set(tags))).encode()).hexdigest()


def dataset_of(tag: str) -> str:
    return tag.rpartition("@")[0]


def datasets_of(tags: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({dataset_of(tag) for tag in tags}))


def shorten(entry: str) -> str:
    """Puts an entry on one line and within `MAX_ENTRY`. A cut one ends in a hash, so different steps stay different."""
    entry = re.sub(r"[\x00-\x1f]", " ", entry)
    if len(entry) <= MAX_ENTRY:
        return entry
    return f"{entry[: MAX_ENTRY - 11]}...{hashlib.sha256(entry.encode()).hexdigest()[:8]}"


def fold(ops: tuple[str, ...]) -> tuple[str, ...]:
    """Keeps the last `MAX_OPS` entries, after a count of the others. Folding parts first gives the same result.

    >>> fold(("filter:x",) * 70)[:2]
    ('earlier:6', 'filter:x')
    """
    if len(ops) <= MAX_OPS:
        return ops
    count = sum(int(op[len(FOLDED) :]) if op.startswith(FOLDED) else 1 for op in ops[:-MAX_OPS])
    return (f"{FOLDED}{min(count, MAX_FOLDED)}", *ops[-MAX_OPS:])


def merge_paths(paths: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    """Merges the paths of a group's rows: each different path once, in sorted order."""
    return fold(tuple(op for path in sorted(set(paths)) for op in path))


def source_route(dataset: str) -> Route:
    """The route of every row of a source view or a seed."""
    return Route((shorten(f"source:{dataset}"),), (dataset,))


def opaque_route(inputs: Iterable[Route], entry: str) -> Route:
    """Gives the route of a step that cannot be followed: all that its inputs went through, then `entry`."""
    routes = list(inputs)
    ops = fold((*merge_paths(route.ops for route in routes), shorten(entry)))
    return Route(ops, tuple(sorted({dataset for route in routes for dataset in route.datasets})))


def split_text(values: Sequence[str]) -> str | None:
    """Writes a long list as one text that DuckDB splits. Gives None if it is short, or would not split the same."""
    text = " | ".join(values)
    if len(values) <= SHORT_LIST or text.split(" | ") != list(values):
        return None
    return f"string_split({literal(text)}, ' | ')"


def constant_capsule(tags: Iterable[str], route: Route, build: Build, *, splitting: bool = False) -> str:
    """Writes one capsule as a SQL expression of `CAPSULE_TYPE`, in DuckDB's dialect."""
    ops = (splitting and split_text(route.ops)) or literal(route.ops)
    src_set = sorted(set(tags))
    stamp = {"run_id": build.run_id, "code_ref": build.code_ref, "version": build.version, "ts": build.ts}
    return (
        f"{{'src_set': cast({literal(src_set)} as varchar[]), 'ops': cast({ops} as varchar[]), "
        f"'prov_hash': {literal(prov_hash(src_set))}, 'build': {literal(stamp)}, 'route': cast({route.id} as bigint)}}"
    )


def stored_routes_sql(relation: Relation | str, column: str = TRACE) -> str:
    """Writes a query for the routes that a table's rows really have. `stored_route` reads each of its rows."""
    capsule = quote(column)
    return (
        f"select any_value(({capsule}).ops) as ops, any_value(({capsule}).src_set) as src_set "
        f"from {relation} where ({capsule}).route is not null group by ({capsule}).route"
    )


def stored_route(ops: Iterable[str], src_set: Iterable[str]) -> Route:
    return Route(tuple(ops), datasets_of(src_set))


def is_capsule(column: Column) -> bool:
    return all(field in column.type.lower() for field in ("src_set", "prov_hash"))
