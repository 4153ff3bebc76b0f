"""Describes a close for its page, and verifies it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from breadcrumbs.audit.close import chain_named
from breadcrumbs.errors import UsageError
from breadcrumbs.evidence.approval import Signature
from breadcrumbs.evidence.signoff import approval_of, in_force
from breadcrumbs.evidence.write import Evidence
from breadcrumbs.explorer.visit import Visit
from breadcrumbs.project import Project
from breadcrumbs.questions.changed_since import changed_since, later_changes
from breadcrumbs.state.ledger.closes import Close, restated_by

Json = dict[str, Any]
SEALED = ("name", "cut", "who", "why", "recorded_at", "tags", "basis", "tests", "drift", "missed", "restates")


def described(chain: Sequence[Close], signatures: Sequence[Signature], later: str | None, *, approved: bool) -> Json:
    """Gives what a close's page shows at once. `later` is the close that restates it."""
    return {
        **{name: getattr(chain[0], name) for name in SEALED},
        "seal": chain[-1].seal,
        "warnings": chain[-1].warnings,
        "erasures": [{name: getattr(one, name) for name in ("recorded_at", "who", "why")} for one in chain[1:]],
        "tables": [{"name": table["name"], "rows": table["rows"]} for table in chain[-1].tables],
        "signatures": signatures,
        "approved": approved,
        "restated_by": later,
    }


def close(visit: Visit) -> Json:
    chain = chain_named(visit.warehouse, visit.version)
    approval = approval_of(visit.project, chain, in_force(visit.warehouse, chain[0].schema))
    found = described(
        chain, approval.signatures, restated_by(visit.warehouse, chain[0].name), approved=approval.approved
    )
    return found | {"faults": approval.faults, "gaps": approval.gaps}


def since(visit: Visit) -> Json:
    """Lists what has happened to the close's sources since, and says what that does to its figures."""
    sealed = chain_named(visit.warehouse, visit.version)[-1]
    events = list(later_changes(visit.project, visit.state, sealed, visit.side().records()))
    return {"events": events, "figures": changed_since(visit.project, visit.state, sealed)}


def verified(project: Project, name: str) -> Json:
    found = project.close(name, verify=True)
    return {"faults": found.faults, "gaps": found.gaps, "approved": found.approved, "tables": []}


def evidence(project: Project, visit: Visit, out: Path, *, with_data: bool) -> Evidence:
    if with_data and visit.mask.is_on:
        raise UsageError("Evidence with rows holds personal data too. Use --show-pii, or `breadcrumbs evidence`.")
    return project.evidence(visit.version, out, with_data=with_data)
