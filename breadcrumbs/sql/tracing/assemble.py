"""Builds the capsule from a row's paths and feed, one member at a time so that constant members stay constant."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from breadcrumbs.sql import capsule
from breadcrumbs.sql.capsule import Build, Route
from breadcrumbs.sql.dialects import dialect_named
from breadcrumbs.sql.steps import Expr, spelling, sql
from breadcrumbs.sql.steps.tree import Constant, Part, joined
from breadcrumbs.sql.tracing.feeds import Feed
from breadcrumbs.sql.tracing.lookup import MAX_LISTED, array, bigint, by_value, texts
from breadcrumbs.sql.tracing.paths import UNKNOWN, Listed, PathAlgebra, Paths


@dataclass(frozen=True)
class Assembler:
    """Writes the expression that makes a row's capsule."""

    dialect: str
    build: Build
    tags: Collection[str]
    bits: Mapping[str, int]  # empty unless `src_set` means `fed`
    live_tags: Part | None = None  # an array of tags, to be read in place of `tags`
    narrow_live: bool = False  # it may hold datasets that the query does not read

    def capsule(self, paths: Paths, feed: Feed) -> Expr:
        """Writes the capsule. Computed paths must be folded, and any value that varies should be a bare field."""
        algebra = PathAlgebra(self.dialect)
        if isinstance(paths, Listed):
            ids = [bigint(capsule.content_id("ops", path)) for path in (*paths.options, UNKNOWN)]
            ops_id = algebra.look_up(paths, ids)
        else:
            ops_id = self._content_id("ops", paths.value)
        src_set, prov_hash = self._live(feed) if self.live_tags else self._fixed(feed)
        datasets_id = self._per_mask(
            feed,
            lambda mask: bigint(capsule.content_id("datasets", self._datasets(mask))),
            lambda: self._content_id("datasets", self._chosen(feed, {name: name for name in self.bits})),
        )
        members: dict[str, Part] = {"src_set": src_set, "ops": algebra.array(paths), "prov_hash": prov_hash}
        members |= {"build": self._build(), "route": self._spell("xor", ops_id, datasets_id)}
        return spelling.struct(self.dialect, members)

    def routes(self, paths: Paths, feed: Feed) -> tuple[Route, ...] | None:
        if not isinstance(paths, Listed) or feed.options is None:
            return None
        options = dict.fromkeys(paths.options)
        if len(options) * len(feed.options) > 4 * MAX_LISTED:
            return None
        return tuple(Route(ops, self._datasets(mask)) for ops in options for mask in sorted(feed.options))

    def number(self, paths: Paths, feed: Feed) -> Expr:
        """Writes the place of a row's capsule among `constants`, from 1. Its `routes` must be listed."""
        assert isinstance(paths, Listed) and feed.options is not None
        masks = sorted(feed.options)
        first = PathAlgebra(self.dialect).look_up(paths, [str(n * len(masks)) for n in range(len(paths.options) + 1)])
        within = by_value(feed.mask, {mask: str(n) for n, mask in enumerate(masks[:-1], 1)}, str(len(masks)))
        return sql("cast({} + {} as integer)", first, within)

    def constants(self, paths: Paths, feed: Feed) -> tuple[str, ...]:
        assert isinstance(paths, Listed) and feed.options is not None
        split = dialect_named(self.dialect).binds_lists_slowly
        return tuple(
            capsule.constant_capsule(self._tags(mask), Route(ops, self._datasets(mask)), self.build, splitting=split)
            for ops in (*paths.options, *([UNKNOWN] if paths.unsure else []))
            for mask in sorted(feed.options)
        )

    def _spell(self, name: str, *parts: Part) -> Expr:
        return spelling.spell(self.dialect, name, *parts)

    def _text(self, value: str) -> Constant:
        return spelling.text(self.dialect, value)

    def _datasets(self, mask: int) -> tuple[str, ...]:
        return capsule.datasets_of(self._tags(mask))

    def _tags(self, mask: int) -> list[str]:
        return sorted({tag for tag in self.tags if not self.bits or self.bits[capsule.dataset_of(tag)] & mask})

    def _per_mask(self, feed: Feed, listed: Callable[[int], Part], computed: Callable[[], Expr]) -> Expr:
        if feed.options is None:
            return computed()
        *masks, last = sorted(feed.options)
        return by_value(feed.mask, {mask: listed(mask) for mask in masks}, listed(last))

    def _chosen(self, feed: Feed, datasets: Mapping[str, str]) -> Expr:
        """Writes an array of those texts whose dataset fed the row, in order."""
        test = "case when ({} & {}) <> 0 then {} end"
        items = (sql(test, feed.mask, bigint(self.bits[datasets[text]]), self._text(text)) for text in sorted(datasets))
        return self._spell("keep", array(self.dialect, items), "e is not null")

    def _fixed(self, feed: Feed) -> tuple[Expr, Expr]:
        def computed() -> Expr:
            return self._chosen(feed, {tag: capsule.dataset_of(tag) for tag in self.tags})

        return (
            self._per_mask(feed, lambda mask: texts(self.dialect, self._tags(mask)), computed),
            self._per_mask(
                feed, lambda m: self._text(capsule.prov_hash(self._tags(m))), lambda: self._hash(computed())
            ),
        )

    def _live(self, feed: Feed) -> tuple[Expr, Expr]:
        def narrowed(tags: Part) -> Expr:
            if not self.bits and not self.narrow_live:
                return Expr((tags,))
            names = {name: name for name in self.bits}
            datasets = self._per_mask(
                feed, lambda m: texts(self.dialect, self._datasets(m)), lambda: self._chosen(feed, names)
            )
            return self._spell("keep", tags, self._spell("contains", datasets, self._spell("dataset", "e")))

        assert self.live_tags is not None
        if feed.value:
            return narrowed(self.live_tags), self._hash(narrowed(self.live_tags))
        once = "(select {} from (select {} as tags) as live)"
        return sql(once, narrowed("tags"), self.live_tags), sql(once, self._hash(narrowed("tags")), self.live_tags)

    def _joined(self, texts: Part, separator: Part) -> Expr:
        return sql("coalesce({}, '')", self._spell("join", texts, separator))

    def _hash(self, tags: Part) -> Expr:
        return self._spell("sha256", self._joined(tags, "'|'"))

    def _content_id(self, kind: str, values: Part) -> Expr:
        content = joined(" || ", (self._text(f"{kind}:"), self._joined(values, f"chr({ord(capsule.ID_SEPARATOR)})")))
        return self._spell("from_hex", sql("substr({}, 1, {})", self._spell("sha256", content), str(capsule.ID_DIGITS)))

    def _build(self) -> Expr:
        build = self.build
        names = {"run_id": build.run_id, "code_ref": build.code_ref, "version": build.version}
        stamp = f"timestamp '{build.ts.isoformat(sep=' ')}'"
        return spelling.struct(self.dialect, {**{name: self._text(text) for name, text in names.items()}, "ts": stamp})
