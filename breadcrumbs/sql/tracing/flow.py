"""Holds a step that is rewritten so that each row's paths and feed can be read from it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.sql import capsule
from breadcrumbs.sql.steps import Expr, Field, Projection, Scan, Step, spelling, sql
from breadcrumbs.sql.steps.tree import joined
from breadcrumbs.sql.tracing import feeds
from breadcrumbs.sql.tracing.feeds import Feed
from breadcrumbs.sql.tracing.lookup import MAX_LISTED, bigint, keyed, texts
from breadcrumbs.sql.tracing.paths import UNKNOWN, Computed, Listed, Paths
from breadcrumbs.sql.tracing.provenance import Provenance


@dataclass(frozen=True)
class Flow:
    """A rewritten step, with the expressions for its rows' paths and feed."""

    # Both stay expressions for as long as they can: a projection between two joins would stop their reordering.
    step: Step
    paths: Paths
    feed: Feed

    @property
    def is_constant(self) -> bool:
        return self.paths.value is None and self.feed.value is None

    def computing(self, computed: Mapping[Field, Expr]) -> "Flow":
        return replace(self, step=Projection(self.step, computed)) if computed else self


def with_capsule(scan: Scan, provenance: Provenance) -> tuple[Scan, Field]:
    stored = Field(provenance.column)
    return replace(scan, columns={**scan.columns, stored: provenance.column}), stored


def scan_flow(scan: Scan, provenance: Provenance, bits: Mapping[str, int], dialect: str, trusting: bool) -> Flow:
    """Gives the paths and feed of an input's rows. `bits` is empty unless `src_set` means `fed`."""
    own = {dataset: bits[dataset] for dataset in capsule.datasets_of(provenance.tags) if dataset in bits}
    everything = sum(own.values())
    routes = sorted(set(provenance.routes or ()), key=lambda route: (route.ops, route.datasets))
    masks = [sum(own.get(dataset, 0) for dataset in route.datasets) for route in routes]
    if not provenance.stored:
        if len(routes) > 1:
            raise BreadcrumbsError(f"{scan.table.name} has no capsule, so it cannot have several routes.")
        return Flow(scan, Listed((routes[0].ops if routes else UNKNOWN,)), feeds.constant(everything))
    is_source = len(routes) == 1 and routes[0] == capsule.source_route(scan.table.name)
    certain = is_source or (provenance.certain and trusting)
    if certain and len(routes) == 1:
        return Flow(scan, Listed((routes[0].ops,)), feeds.constant(masks[0]))

    scan, stored = with_capsule(scan, provenance)
    if not routes or len(routes) > 4 * MAX_LISTED:
        return Flow(
            scan, Computed(sql("coalesce(({}).ops, {})", stored, texts(dialect, UNKNOWN))), _read(stored, own, dialect)
        )
    route_id, options = sql("({}).route", stored), list(dict.fromkeys(route.ops for route in routes))
    places = {route.id: options.index(route.ops) for route in routes}
    fed = {route.id: mask for route, mask in zip(routes, masks, strict=True)}
    last_place, last_mask = (places.popitem()[1], fed.popitem()[1]) if certain else (None, everything)
    two_routes = certain and len(routes) == 2
    narrowed = {key: mask for key, mask in fed.items() if mask != last_mask}
    feed = feeds.feed({*masks, last_mask}, keyed(route_id, narrowed, last_mask, two_routes))
    place = keyed(route_id, places, last_place, two_routes) if len(options) > 1 or not certain else None
    return Flow(scan, Listed(tuple(options), place, unsure=not certain), feed)


def _read(stored: Field, bits: Mapping[str, int], dialect: str) -> Feed:
    """Reads a row's feed from the datasets that its stored tags name. The tags themselves may be out of date."""
    if not bits:
        return feeds.constant(0)
    datasets = spelling.spell(
        dialect, "transform", sql("({}).src_set", stored), spelling.spell(dialect, "dataset", "e")
    )
    named = ((spelling.spell(dialect, "contains", datasets, spelling.text(dialect, name)), name) for name in bits)
    mask = joined(" + ", (sql("case when not {} then 0 else {} end", test, bigint(bits[name])) for test, name in named))
    return feeds.merged(Feed(frozenset({0, *bits.values()})), sql("({})", mask))
