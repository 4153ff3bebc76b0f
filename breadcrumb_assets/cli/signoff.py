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
    """Sign a close with an SSH key, after checking that it is intact."""
    found = project.sign(close, role=role, key=key)
    said = f"{found.signer or 'You'} signed '{found.close}' as {role}, with the key {found.fingerprint}."
    if found.signer is None:
        return Output(found, printable(f"{said} It counts only with a list of signers: set `signers`."))
    return Output(found, printable(f"{said} It is {'approved' if found.approved else 'not approved yet'}."))


@command()
def closes(project: Project) -> Output:
    """List the closes: which are approved, which are restated, and which would now have other figures."""
    found = project.closes()
    rows = [
        {"name": one.name, "cut": one.cut, "approved": "yes" if one.approved else "no", "restates": one.restates}
        | {"restated by": one.restated_by, "changed since": one.changes.in_words()}
        for one in found
    ]
    return Output(found, table(rows))
