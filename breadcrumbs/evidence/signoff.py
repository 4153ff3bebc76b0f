"""Signs a close, and holds a close against what was signed of it."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from breadcrumbs.audit.close import chain_named, verify
from breadcrumbs.engines import Warehouse, connect
from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.evidence import ssh
from breadcrumbs.evidence.approval import ROLES, SignOff, judge
from breadcrumbs.evidence.contents import CloseContents
from breadcrumbs.evidence.gather import Gatherer
from breadcrumbs.evidence.statement import (
    CloseStatement,
    FirstSigner,
    differences,
    disclosed,
    erased_tables,
    erasures_since,
    make_statement,
)
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state.ledger.closes import Close, seal_faults, seal_gaps
from breadcrumbs.state.ledger.signatures import Signing, record_signing, signings
from breadcrumbs.util import clock
from breadcrumbs.util.results import Result


@dataclass(frozen=True)
class Signed:
    """A statement of a close, with its salt and its latest signature in each role."""

    statement: CloseStatement
    salt: str
    signatures: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class NewSignature(Result):
    """The answer of `sign`."""

    close: str
    role: str
    signer: str | None  # none without a list of signers
    fingerprint: str
    approved: bool


@dataclass(frozen=True)
class CloseVerdict:
    """What holding a close against its seals and its signed statement found."""

    entries: list[Close]
    faults: list[str]
    gaps: list[str]
    approval: SignOff
    erased_since: list[dict[str, object]]  # the erasures that came after its statement

    @property
    def approved(self) -> bool:
        return self.approval.approved and not self.faults


def statements(warehouse: Warehouse, schema: str) -> list[Signed]:
    """Lists what has been signed of a close, with the most recently signed last."""
    found: dict[str, Signed] = {}
    for one in signings(warehouse, schema):
        before = found.pop(one.statement, None) or Signed(CloseStatement.read(one.statement.encode()), one.salt)
        found[one.statement] = replace(before, signatures=before.signatures | {one.role: one.signature})
    return list(found.values())


def in_force(warehouse: Warehouse, schema: str) -> Signed | None:
    """Gives the latest statement that was signed in both roles, or else the latest."""
    found = statements(warehouse, schema)[::-1]
    return next((one for one in found if len(one.signatures) == len(ROLES)), next(iter(found), None))


def signers_of(project: ParsedProject) -> Path | None:
    if project.settings.signers is None:
        return None
    if not (path := project.dir / Path(project.settings.signers).expanduser()).is_file():
        raise UsageError(
            f"The setting `signers` names {path}, and there is no such file."
            " Create it, or mend the path in breadcrumbs.yml."
        )
    return path


def approval_of(project: ParsedProject, chain: list[Close], signed: Signed | None) -> SignOff:
    """Judges a close's signatures, and that they are of its entries. It does not read the tables."""
    if signed is None or not signed.signatures:
        return SignOff()
    found = judge(signed.statement, signed.signatures, signers_of(project), project.settings.approvers)
    if signed.statement.seal not in (entry.seal for entry in chain) or seal_faults(chain, project.secrets):
        faults = [*found.faults, "The signatures are of a statement with another seal than this close has."]
        return SignOff([replace(one, valid=False) for one in found.signatures], faults)
    return found


def as_signed(gatherer: Gatherer, signed: Signed, *, in_full: bool) -> tuple[CloseContents, list[str], list[str]]:
    """Gives a close's contents with a statement's salts, the faults, and the parts that are no longer as signed."""
    whole = gatherer.contents(signed.statement, in_full=in_full)
    contents, changed = disclosed(whole, signed.statement, signed.salt, gatherer.personal(whole))
    erased = {now["table"] for _, now in erased_tables(signed.statement, contents)}
    lines = {f"lines/{table.table}" for table in whole.tables if table.lines and table.table not in erased}
    wrong = differences(signed.statement, contents)
    wrong += [name for name in changed if name.startswith("hooks/") or name in lines & signed.statement.hashes.keys()]
    return contents, [f"The close is no longer what was signed, in its {', '.join(wrong)}."] if wrong else [], changed


def verify_close(project: ParsedProject, warehouse: Warehouse, name: str) -> CloseVerdict:
    chain, faults = verify(project, warehouse, name)
    signed = in_force(warehouse, chain[0].schema)
    approval, gaps = approval_of(project, chain, signed), seal_gaps(chain, project.secrets)
    erased: list[dict[str, object]] = []
    if signed and not faults:
        contents, faults, _ = as_signed(Gatherer(project, warehouse, chain), signed, in_full=False)
        erased, said = erasures_since(signed.statement, contents)
        gaps += said
    return CloseVerdict(chain, [*faults, *approval.faults], [*gaps, *approval.gaps], approval, erased)


def sign(project: ParsedProject, name: str, role: str, key: Path) -> NewSignature:
    """Signs a close that is intact. A signature that would not count is refused, and not kept."""
    fingerprint, signers, _ = ssh.fingerprint_of(key), signers_of(project), project.manifest
    with connect(project, read_only=True) as warehouse:
        chain, faults = verify(project, warehouse, name)
        _refuse("the close is not intact", faults)
        signed = _to_sign(project, warehouse, chain, FirstSigner(role=role, key=fingerprint))
    signature = ssh.sign(signed.statement.text, key)  # with the warehouse free, since it may wait for a person
    approval = judge(signed.statement, signed.signatures | {role: signature}, signers, project.settings.approvers)
    _refuse("the signature would not count", approval.faults)
    with connect(project) as warehouse:
        _refuse(
            "the close has changed", [] if chain_named(warehouse, name) == chain else ["An erasure has reached it."]
        )
        text = signed.statement.text.decode()
        record_signing(warehouse, Signing(chain[0].schema, role, signature, text, signed.salt, clock.now()))
    signer = next(one.signer for one in approval.signatures if one.role == role)
    return NewSignature(chain[0].name, role, signer, fingerprint, approval.approved)


def unsigned(gatherer: Gatherer, first: FirstSigner | None = None) -> Signed:
    """Makes a new statement of a close."""
    salt = secrets.token_hex(32)
    return Signed(make_statement(gatherer.contents(), salt, first, gatherer.project.settings.approvers), salt)


def _to_sign(project: ParsedProject, warehouse: Warehouse, chain: list[Close], signer: FirstSigner) -> Signed:
    """Gives the statement that the other role has signed first, if the close is still so, or else a new one."""
    gatherer = Gatherer(project, warehouse, chain)
    last = next(reversed(statements(warehouse, chain[0].schema)), None)
    first = last and last.statement.first_signer
    if not (last and first) or first.role == signer.role:
        return unsigned(gatherer, signer)
    changes = list(_changes(gatherer, last))
    if changes and signer.role in last.signatures:
        return unsigned(gatherer, signer)
    _refuse(f"the close has changed since the {first.role} signed it, who must sign again", changes)
    return last


def _changes(gatherer: Gatherer, signed: Signed) -> Iterator[str]:
    if signed.statement.seal != gatherer.close.seal:
        yield "It has another seal, as after an erasure."
        return
    _, faults, changed = as_signed(gatherer, signed, in_full=True)
    yield from faults or ([f"These parts differ: {', '.join(changed)}."] if changed else [])


def _refuse(why: str, faults: list[str]) -> None:
    if faults:
        raise BreadcrumbsError(f"Nothing was signed, since {why}:\n  " + "\n  ".join(faults))
