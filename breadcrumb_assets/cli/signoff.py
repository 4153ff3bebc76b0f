"""Defines `sign` and `closes`."""

from pathlib import Path
from typing import Any

import click

from breadcrumb_assets.cli.answers import printable
from breadcrumb_assets.cli.common import Output, command, table
from breadcrumbs.evidence.approval import ROLES
from breadcrumbs.project import Project


@command()
@click.argument("close")
@click.option("--as", "role", type=click.Choice(ROLES), required=True, help="A close needs both, by two people.")
@click.option(
    "--key",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    required=True,
    metavar="FILE",
    help="An SSH private key, or the public key of one that your agent has.",
)
def sign(project: Project, close: str, role: Any, key: Path) -> Output:
    """Sign a close with an SSH key.

    A close is approved once a preparer and a different approver, both in the setting `signers`, have signed it.

    \f
    It needs `ssh-keygen`, of OpenSSH 8.9 or later, which alone reads the key, and a target that may write to the
    ledger. Hardware keys and certificates have not been tried. It refuses:

    - a close whose tables or ledger have changed;
    - a key that is not listed, or has expired;
    - an approver who is the preparer, or is not among the `approvers` both now and at the first signature;
    - the second signature, if the close has changed since the first. The first signer then signs again.

    Nothing proves when a signature was made, so a key must be allowed on the day that it is checked. When you replace a
    key, leave the old one listed, or sign again.
    """
    found = project.sign(close, role=role, key=key)
    said = f"{found.signer or 'You'} signed '{found.close}' as {role}, with the key {found.fingerprint}."
    if found.signer is None:
        return Output(found, printable(f"{said} It counts only with a list of signers: set `signers`."))
    return Output(found, printable(f"{said} It is {'approved' if found.approved else 'not approved yet'}."))


@command()
def closes(project: Project) -> Output:
    """List the closes, and say which would now have other figures.

    \f
    It runs the sealed SQL on the sources as they are now known for the close's cut, which may take as long as a build.
    So a later month's file, or a correction that no report reads, does not count. A table that is updated in place has
    no reporting dates, so any change to it that reaches a report counts. Behind a model that is more than its SQL
    (Python, a dbt snapshot, hooks, volatile SQL, drift), reports are listed as `unknown`, and `changed_since` is true.
    It checks signatures, but only `close --verify` reads the sealed rows.
    """
    found = project.closes()
    rows = [
        {"name": one.name, "cut": one.cut, "approved": "yes" if one.approved else "no", "restates": one.restates}
        | {"restated by": one.restated_by, "changed since": one.changes.in_words()}
        for one in found
    ]
    return Output(found, table(rows))
