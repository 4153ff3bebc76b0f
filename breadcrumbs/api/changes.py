"""Defines the methods that judge a change of code, or compare two builds."""

from pathlib import Path
from typing import TYPE_CHECKING

from breadcrumbs.api import arguments
from breadcrumbs.api.arguments import Date
from breadcrumbs.api.closes import Writer
from breadcrumbs.api.hold import reads
from breadcrumbs.api.lineage import Lineage
from breadcrumbs.util import clock

if TYPE_CHECKING:
    from breadcrumbs.audit.compare import Comparison
    from breadcrumbs.lineage.gate import GateResult
    from breadcrumbs.review.result import Review


class Changes(Lineage, Writer):
    """Comparisons of code and of rows."""

    def review(self, *, against: str | None = None, on: str | None = None, show_pii: bool = False) -> "Review":
        """Says which numbers the working tree's code moves, against a git ref or the code last built.

        Both run on the data of the last build, or of the close `on`. Nothing that anyone reads is changed.
        """
        from breadcrumbs.review.run import review

        return review(self.afresh(), against=against, on=on, show_pii=show_pii)

    @reads
    def check_change(
        self, *, against: str | Path | None = None, as_of: Date | None = None, show_pii: bool = False
    ) -> "GateResult":
        """Says how the project's lineage differs from a manifest's or a stored graph's, and whom that breaks."""
        from breadcrumbs.lineage.current import manifest_graph
        from breadcrumbs.lineage.gate import check_change

        if against:
            before = manifest_graph(self, arguments.existing(against))
        else:
            before = self._stored_graph(as_of or clock.today())
        verdict = check_change(before, self.hold.graph, self.settings.approvals)
        return self._without_names(show_pii)(verdict)

    @reads
    def compare(self, a: str, b: str, *, show_pii: bool = False) -> "Comparison":
        """Compares two sides, each a schema, a close, a dbt target, a run id or `current`."""
        from breadcrumbs.audit.compare import compare

        return compare(self, a, b, show_pii=show_pii)
