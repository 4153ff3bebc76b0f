"""Lists the kinds of step, so that mypy reports each `match` that lacks a case for a new one."""

from typing import cast

from breadcrumbs.steps.aggregate import Aggregate
from breadcrumbs.steps.join import Join
from breadcrumbs.steps.rowwise import Filter, Project, Unnest
from breadcrumbs.steps.scan import Reference, Scan, TableFunction, Values
from breadcrumbs.steps.set_operation import SetOperation
from breadcrumbs.steps.sort import Sort
from breadcrumbs.steps.step import Step
from breadcrumbs.steps.window import Window

Leaf = Scan | Reference | Values | TableFunction
ParsedStep = Leaf | Filter | Project | Unnest | Join | Aggregate | Window | SetOperation | Sort


def parsed(step: Step) -> ParsedStep:
    """Types a step that came from `parse`. A rewrite may add steps of its own, which are not among these."""
    return cast(ParsedStep, step)
