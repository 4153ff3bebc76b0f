"""Makes a build read each versioned source at the version that its tag names, and notices where it could not."""

from collections.abc import Iterator

from breadcrumbs.engines import Warehouse
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.code import WRITTEN_MEANWHILE
from breadcrumbs.state.ledger.builds import Record

RUN_ONCE = ("table", "incremental", "snapshot")  # the engine keeps the SQL of the others, which must go on reading


class VersionedReads:
    """For one build."""

    def __init__(self, warehouse: Warehouse, builds: Builds, record: Record) -> None:
        self.warehouse, self.builds = warehouse, builds
        self._pins = record.materialized in RUN_ONCE and bool(self._sources(record))
        self._all_pinned = record.sql is not None and self._pins

    def pinned(self, sql: str) -> str:
        """Gives native SQL with each such source at its version, and each view over one written out."""
        if not self._pins:
            return sql
        for start, end, text in sorted(self._edits(sql), reverse=True):
            sql = sql[:start] + text + sql[end:]
        return sql

    def moved(self, record: Record) -> str | None:
        """Names a source that the finished build may have read at a later version than its tag's."""
        if record.is_view:
            return None
        unpinned = record.but(inputs=record.side_inputs) if self._all_pinned else record
        for source in self._sources(unpinned):
            now = self.warehouse.versions.table_version(source.relation)
            if now is None or source.version is None or now.rows != source.version.rows:
                return source.name + WRITTEN_MEANWHILE
        return None

    def _sources(self, record: Record) -> list[Record]:
        return [read for read in self.builds.upstream(record) if read.version]

    def _edits(self, sql: str) -> Iterator[tuple[int, int, str]]:
        from breadcrumbs.sql.steps.statements import read_statements

        quote = self.warehouse.quote
        for statement in read_statements(sql, self.warehouse.dialect):
            self._all_pinned &= statement.kind == "query"
            for name in statement.reads:
                read = self.builds.get(name.relation)
                if read is None or not (read.version or (read.is_view and self._sources(read))):
                    continue
                if not name.replaceable:  # as when it names a version itself
                    self._all_pinned = False
                elif read.version:
                    yield name.start, name.end, self.warehouse.versions.at_version(read.relation, read.version)
                elif not statement.qualifiers and (query := self.warehouse.versions.view_query(read.relation)):
                    columns = ", ".join(map(quote, [*(column.name for column in read.columns), *read.hidden]))
                    alias = "" if name.aliased else f" as {quote(name.relation.name)}"
                    yield name.start, name.end, f"(select {columns} from (\n{self.pinned(query)}\n) as shown){alias}"
                else:
                    self._all_pinned = False
