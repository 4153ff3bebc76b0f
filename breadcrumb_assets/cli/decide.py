"""Defines `accept`, `reject`, `withdraw` and `reload`, the commands that decide about one delivery."""

import getpass
from collections.abc import Callable
from typing import Any

import click

from breadcrumb_assets.cli.common import Output, command
from breadcrumbs import deliveries
from breadcrumbs.project import Project
from breadcrumbs.state.ledger.journal import Delivery

SHOWN = ("tag", "status", "source", "good", "quarantined", "dropped", "reason", "who", "why")


def signed(function: Callable[..., Output]) -> Callable[..., Output]:
    who = click.option("--who", default=getpass.getuser, metavar="NAME", help="Who decides it. Default: your login.")
    return who(click.option("--why", default="", metavar="TEXT", help="For the record.")(function))


def _decide(decision: Callable[..., Delivery], project: Project, **arguments: Any) -> Output:
    with project.warehouse() as warehouse:
        before = {delivery.tag for delivery in deliveries.deliveries(warehouse)}
        delivery = decision(project, warehouse, **arguments)
        restated = [d.tag for d in deliveries.deliveries(warehouse) if d.tag not in before and d.kind == "restatement"]
    waits = delivery.status in ("held", "refused")
    lines = [f"{delivery.tag} is {delivery.status}" + (f": {delivery.reason}." if waits else ".")]
    lines += [f"Restated as {tag}." for tag in restated]
    lines += ["`breadcrumbs run` brings the models up to date."] if delivery.status in ("loaded", "withdrawn") else []
    return Output(
        {name: getattr(delivery, name) for name in SHOWN} | {"restated": restated}, "\n".join(lines), not waits
    )


@command()
@click.argument("tag")
@signed
def accept(project: Project, **arguments: str) -> Output:
    """Load a held delivery.

    \f
    The JSON is `{tag, status, who, why, restated}`.
    """
    return _decide(deliveries.accept, project, **arguments)


@command()
@click.argument("tag")
@signed
def reject(project: Project, **arguments: str) -> Output:
    """Settle a held or refused delivery without loading it."""
    return _decide(deliveries.reject, project, **arguments)


@command()
@click.argument("tag")
@signed
def withdraw(project: Project, **arguments: str) -> Output:
    """Take a loaded delivery back, from now on."""
    return _decide(deliveries.withdraw, project, **arguments)


@command()
@click.argument("tag")
@signed
def reload(project: Project, **arguments: str) -> Output:
    """Load a delivery's kept copy again, under today's contract."""
    return _decide(deliveries.reload, project, **arguments)
