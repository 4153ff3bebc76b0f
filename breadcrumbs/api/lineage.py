"""Defines the methods that say what a name, a delivery or a change of code reaches."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from breadcrumbs.api import arguments
from breadcrumbs.api.arguments import Date
from breadcrumbs.api.hold import Holder, reads
from breadcrumbs.engines import Warehouse, connect
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sql.dialects import PORTABLE
from breadcrumbs.util import clock
from breadcrumbs.util.results import Rows

if TYPE_CHECKING:
    from breadcrumbs.api.reports import GraphVersions
    from breadcrumbs.audit.impact import Impact
    from breadcrumbs.lineage.blast import Blast
    from breadcrumbs.lineage.graph import Graph


class Lineage(Holder):
    """Walks of the lineage graph."""

    @reads
    def blast(
        self,
        name: str | None = None,
        *,
        upstream: bool = False,
        pii: bool = False,
        as_of: Date | None = None,
        show_pii: bool = False,
    ) -> "Blast":
        """Lists all that a column, a table, a metric or a report reaches, and whom to notify."""
        from breadcrumbs.lineage.blast import blast, pii_blast

        if not (name or pii):
            raise UsageError("Give a NAME, such as refdata.country.name or int_customer, or --pii.")
        graph = self._stored_graph(as_of) if as_of else self.hold.graph
        masked = self._without_names(show_pii)
        try:
            return masked(blast(graph, [name], upstream=upstream) if name else pii_blast(graph))
        except UsageError as error:  # it offers the nearest names
            raise UsageError(masked(str(error))) from None

    @reads
    def impact(self, tag: str, *, show_pii: bool = False) -> "Impact":
        """Counts, for each model, the rows that used a delivery or capture and those that it changed."""
        from breadcrumbs.audit.impact import impact

        graph = self.hold.graph
        return self._without_names(show_pii)(impact(self, self.hold.warehouse, graph, tag))

    @reads
    def graph(self, *, store: bool = False, effective: Date | None = None) -> "GraphVersions":
        """Lists the stored versions of the lineage graph, after storing today's if `store` is true."""
        from breadcrumbs.api.reports import GraphVersions
        from breadcrumbs.lineage.stored_graphs import store_graph, versions

        working, day = self.hold.graph if store else None, arguments.date(effective or clock.today())
        with self.graph_store(read_only=not store) as warehouse:
            added = working is not None and store_graph(warehouse, self.target, working, day)
            return GraphVersions(added, Rows(versions(warehouse, self.target)))

    def graph_store(self, *, read_only: bool = False) -> AbstractContextManager[Warehouse]:
        """Opens where lineage graphs are kept: the warehouse, or a local file if we do not connect to it."""
        if self.is_supported:
            return connect(self, read_only=read_only)
        local = ParsedProject(self.dir, self.target)
        local.connection = {"type": PORTABLE, "path": ".breadcrumbs/graphs.duckdb"}
        return connect(local, read_only=read_only)

    def _without_names(self, show_pii: bool) -> Callable[[Any], Any]:
        """Gives what hides the columns that are named after personal values. Only a warehouse has any such."""
        from breadcrumbs.masking import Mask

        if not self.is_supported:
            return lambda found: found
        return Mask.of(self.hold.warehouse, self.manifest, is_on=not show_pii).without_names

    def _stored_graph(self, date: Date) -> "Graph":
        from breadcrumbs.lineage.stored_graphs import stored_graph

        with self.graph_store(read_only=True) as warehouse:
            found = stored_graph(warehouse, self.target, arguments.date(date))
        if found is None:
            raise BreadcrumbsError(f"No lineage graph is stored for {date}. `breadcrumbs graph --store` stores one.")
        return found
