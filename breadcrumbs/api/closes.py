"""Defines the methods that seal, sign and hand over a close, or build a past cut."""

import getpass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, overload

from breadcrumbs.api import arguments
from breadcrumbs.api.arguments import Date, Instant, Names
from breadcrumbs.api.hold import Holder, reads
from breadcrumbs.declared.clean_targets import warn_if_cleaned
from breadcrumbs.engines import connect
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.util.results import Rows

if TYPE_CHECKING:
    from breadcrumbs.api.answers import Sampled
    from breadcrumbs.api.seals import Sealed, SealVerdict
    from breadcrumbs.audit.replay import Replay
    from breadcrumbs.evidence.listing import ListedClose
    from breadcrumbs.evidence.signoff import NewSignature
    from breadcrumbs.evidence.verify import Verification
    from breadcrumbs.evidence.write import Evidence


class Writer(Holder):
    """A project with methods that write."""

    def _for_writing(self) -> Self:
        """Gives the project as it is now, once no erasure is under way."""
        from breadcrumbs.state.catalog.locations import main_target
        from breadcrumbs.state.ledger.erasures import unfinished

        now = self.afresh()
        with now.lock("erasure"), connect(now, read_only=True) as warehouse:
            if unfinished(warehouse) and main_target(now, warehouse) == now.target:
                raise BreadcrumbsError("An erasure was interrupted. Run `breadcrumbs run` first, which finishes it.")
        return now


class Closes(Writer):
    """Closes, their signatures and evidence, and replays."""

    @overload
    def close(self, name: str, *, verify: Literal[True], show_pii: bool = False) -> "SealVerdict": ...

    @overload
    def close(
        self,
        name: str,
        *,
        verify: Literal[False] = False,
        cut: Date | None = None,
        known_at: Instant | None = None,
        as_now: Names = (),
        waive: Names = (),
        restates: str | None = None,
        who: str | None = None,
        why: str = "",
        strict: bool = False,
        show_pii: bool = False,
    ) -> "Sealed": ...

    def close(
        self,
        name: str,
        *,
        verify: bool = False,
        cut: Date | None = None,
        known_at: Instant | None = None,
        as_now: Names = (),
        waive: Names = (),
        restates: str | None = None,
        who: str | None = None,
        why: str = "",
        strict: bool = False,
        show_pii: bool = False,
    ) -> "Sealed | SealVerdict":
        """Seals what is reported now, or an earlier cut. With `verify` it checks the close of that name instead."""
        from breadcrumbs.api.seals import sealed, verdict
        from breadcrumbs.audit.close import CloseOrder, close

        if verify:
            with self.holding() as now:
                return verdict(now.hold, name, show_pii)
        when = (None if cut is None else arguments.date(cut), arguments.instant(known_at))
        named = (arguments.names(as_now), arguments.names(waive))
        order = CloseOrder(name, getpass.getuser() if who is None else who, why, *when, *named, strict, restates)
        entry = close(self._for_writing(), order)
        with self.holding() as now:
            warn_if_cleaned(now)
            return sealed(now.hold, entry, show_pii)

    @reads
    def closes(self) -> "Rows[ListedClose]":
        """Lists the closes: which are approved, which are restated, and which would now have other figures."""
        from breadcrumbs.evidence.listing import ListedClose, list_closes

        return Rows(list_closes(self, self.hold.warehouse), ListedClose)

    def sign(self, close: str, *, role: Literal["preparer", "approver"], key: str | Path) -> "NewSignature":
        """Signs a close with an SSH key, after checking that it is intact. `role` is the command's `--as`."""
        from breadcrumbs.evidence.approval import ROLES
        from breadcrumbs.evidence.signoff import sign

        if role not in ROLES:
            raise UsageError(f"Sign as {' or '.join(ROLES)}.")
        return sign(self._for_writing(), close, role, arguments.existing(key))

    @reads
    def evidence(self, close: str, out: str | Path, *, with_data: bool = False) -> "Evidence":
        """Writes one zip about a close, which an auditor can read and check without the warehouse."""
        from breadcrumbs.evidence.write import write_evidence

        return write_evidence(self, self.hold.warehouse, close, Path(out).expanduser(), with_data=with_data)

    @staticmethod
    def verify_evidence(
        file: str | Path, *, seal: str | None = None, signers: str | Path | None = None, timeout: float = 600
    ) -> "Verification":
        """Checks a zip that `evidence` wrote. It needs no project: call it on the class."""
        from breadcrumbs.evidence.verify import verify_evidence

        listed = None if signers is None else arguments.existing(signers)
        return verify_evidence(arguments.existing(file), seal, timeout, listed)

    @reads
    def sample(
        self,
        model: str,
        *,
        schema: str | Path,
        size: int,
        seed: int,
        weight: str | None = None,
        where: str | None = None,
        limit: int | None = 100,
        show_pii: bool = False,
    ) -> "Sampled":
        """Draws rows of a close or a zip of evidence, each with up to `limit` source rows, or all for None."""
        from breadcrumbs.api.sampling import sample, side_in_evidence

        if str(schema).lower().endswith(".zip"):
            side = self.hold.stack.enter_context(side_in_evidence(schema, show_pii=show_pii))
        else:
            side = self.hold.side(str(schema), show_pii)
        return sample(side, model, size=size, seed=seed, limit=limit, weight=weight, where=where)

    def replay(self, *, cut: Date, schema: str, known_at: Instant | None = None, as_now: Names = ()) -> "Replay":
        """Builds the models as they stood at a cut, in a schema of their own."""
        from breadcrumbs.audit.replay import replay

        when, known = arguments.date(cut), arguments.instant(known_at)
        return replay(self._for_writing(), when, schema, known, as_now=arguments.names(as_now))
