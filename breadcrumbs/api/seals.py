"""Gives a close's entries, and the verdict on them, as they may be shown."""

from dataclasses import dataclass, field
from typing import Any

from breadcrumbs.api.hold import Hold
from breadcrumbs.evidence.approval import Signature
from breadcrumbs.evidence.signoff import verify_close
from breadcrumbs.masking import Mask
from breadcrumbs.state.ledger.closes import Close
from breadcrumbs.util.results import Result, Rows


@dataclass(frozen=True)
class Sealed(Close, Result):
    """A close as the ledger has it. Each of its `tests` has `name`, `status`, `failures` and `waived`."""

    tables: Rows[dict[str, Any]]
    tests: Rows[dict[str, Any]] = field(default_factory=Rows)
    drift: Rows[dict[str, Any]] = field(default_factory=Rows)


@dataclass(frozen=True)
class SealVerdict(Result):
    """Whether a close is still as it was sealed and signed. It has more than one entry after an erasure."""

    intact: bool
    faults: list[str]
    gaps: list[str]
    entries: Rows[Sealed]
    signatures: Rows[Signature]
    approved: bool
    erased_since: Rows[dict[str, object]]


def sealed(hold: Hold, entry: Close, show_pii: bool) -> Sealed:
    manifest = hold.project.manifest
    return Sealed(**vars(Mask.of(hold.warehouse, manifest, is_on=not show_pii).close(entry, manifest.catalog)))


def verdict(hold: Hold, name: str, show_pii: bool) -> SealVerdict:
    found = verify_close(hold.project, hold.warehouse, name)
    entries, signatures = Rows(sealed(hold, one, show_pii) for one in found.entries), Rows(found.approval.signatures)
    faults = (not found.faults, found.faults, found.gaps)
    return SealVerdict(*faults, entries, signatures, found.approved, Rows(found.erased_since))
