"""Declares a gap in an answer, and the reasons that several answers give for one."""

from dataclasses import dataclass

from breadcrumbs.sql.steps import Step

WHOLE = "the whole model"  # the step of a gap that lies at no one step
NOT_FOUND = "its SQL, run again, does not give the stored rows"
DIFFERS = "its SQL, run again, gives another value than the stored one"
NOT_TOLD_APART = "its rows differ only in values that may come out otherwise when computed again"


@dataclass(frozen=True)
class Gap:
    """Something that an answer cannot claim: where, and why."""

    model: str
    step: str
    reason: str
    differs: bool = False  # what is stored disagrees with its SQL


def step_name(step: Step) -> str:
    """Names a step for people."""
    return next(iter(step.entries), type(step).__name__.lower())
