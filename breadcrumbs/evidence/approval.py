"""Judges the signatures of a statement: who made each, and whether together they approve the close."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from breadcrumbs.evidence import ssh
from breadcrumbs.evidence.statement import CloseStatement

PREPARER, APPROVER = ROLES = ("preparer", "approver")
NO_LIST = "No list of signers was given, so no signature is valid."


@dataclass(frozen=True)
class Signature:
    """What checking one signature found."""

    role: str
    signer: str | None  # its principal in the list of signers
    valid: bool
    fingerprint: str | None
    fault: str | None = None  # none where it is only the list of signers that is lacking


@dataclass(frozen=True)
class SignOff:
    """The signatures of a close, and what is wrong with them."""

    signatures: list[Signature] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)

    @property
    def approved(self) -> bool:
        return not self.faults and [one.role for one in self.signatures if one.valid] == list(ROLES)

    @property
    def gaps(self) -> list[str]:
        """Says why a close that somebody has signed is not approved, where that is no fault."""
        if self.faults or self.approved or not self.signatures:
            return []
        lacking = [role for role in ROLES if role not in (one.role for one in self.signatures)]
        return [f"The {lacking[0]} has not signed." if all(one.valid for one in self.signatures) else NO_LIST]


def judge(
    statement: CloseStatement,
    signatures: Mapping[str, str],
    signers: Path | None,
    approvers: Collection[str] | None = None,
) -> SignOff:
    """Checks signatures, by role. An approver must be among the statement's `approvers`, and among these."""
    found, people = [], []
    for role in (role for role in ROLES if role in signatures):
        key, names = ssh.key_that_signed(statement.text, signatures[role]), list[str]()
        fault = _misplaced(statement, role, key)
        if signers and not fault:
            try:
                names = ssh.principals(statement.text, signatures[role], signers)
            except ssh.NotAllowed as why:
                fault = f"The {role}'s key {key} {why}."
        if role == APPROVER and names:
            fault = next(_not_approvers(names, statement, approvers), None)
        found.append(Signature(role, next(iter(names), None), bool(names) and not fault, key, fault))
        people.append({name.lower() for name in names})
    faults = [one.fault for one in found if one.fault]
    if people[1:] and (both := people[0] & people[1]):
        faults.append(f"{min(both)} is both preparer and approver. Another person must approve.")
    return SignOff(found, faults)


def _misplaced(statement: CloseStatement, role: str, key: str | None) -> str | None:
    """The statement names its first signer's key and role, so neither signature can pass for the other."""
    if key is None:
        return f"The {role}'s signature is not of this statement: it was altered, or belongs to another close."
    first = statement.first_signer
    if first is None or (first.role == role and first.key != key):
        return f"The {role}'s signature was not made in that role."
    if first.role != role and first.key == key:
        return f"The {role}'s signature is by the key of the {first.role}. Another person must be the {role}."
    return None


def _not_approvers(names: list[str], statement: CloseStatement, today: Collection[str] | None) -> Iterator[str]:
    lists = (("", today), (" that the statement names, as when it was first signed", statement.approvers))
    for which, approvers in lists:
        if approvers is not None and not {name.lower() for name in names} & {name.lower() for name in approvers}:
            yield f"{names[0]} is not one of the approvers{which}: {', '.join(approvers) or 'nobody'}."
