"""Lists the kinds of step, so that mypy reports each `match` that lacks a case for a new one."""

from typing import cast

from breadcrumbs.sql.steps.aggregate import Aggregate
from breadcrumbs.sql.steps.join import Join
from breadcrumbs.sql.steps.rowwise import Filter, Projection, Unnest
from breadcrumbs.sql.steps.scan import Reference, Scan, TableFunction, Values
from breadcrumbs.sql.steps.set_operation import SetOperation
from breadcrumbs.sql.steps.sort import Sort
from breadcrumbs.sql.steps.step import Step
from breadcrumbs.sql.steps.window import Window

Leaf = Scan | Reference | Values | TableFunction
ParsedStep = Leaf | Filter | Projection | Unnest | Join | Aggregate | Window | SetOperation | Sort


def parsed(step: Step) -> ParsedStep:
    """Types a step that came from `parse`. A rewrite may add steps of its own, which are not among these."""
    return cast(ParsedStep, step)
