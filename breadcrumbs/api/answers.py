"""Declares the answers to the questions about cells and rows."""

from dataclasses import dataclass
from typing import Any

from breadcrumbs.lineage.blast import Notice
from breadcrumbs.questions.bridge import BridgeLine, RatioPart
from breadcrumbs.questions.causes import Cause, CauseItem
from breadcrumbs.questions.reasons import Reason
from breadcrumbs.questions.sample import DrawnRow, Population
from breadcrumbs.rows import Gap
from breadcrumbs.util.results import Page, Result, Rows

Json = dict[str, Any]


@dataclass(frozen=True)
class Explained(Result):
    """How one cell was calculated.

    `build` has `run_id`, `generation`, `verified_for`, `sql` and `stale`. `graph` has `root`, `nodes` and `edges`. An
    edge runs `from` an input `to` its result, with the `role` `value` or `context`. A node has `id`, `path`, `kind`,
    `model`, `label`, `expression`, `equation`, `value`, `context` and `inputs`. With `is_row` it stands for a counted
    row, and it is not `expanded` if the budget ran out. A source cell has `dataset`, `key`, `column`, `value`,
    `snapshot`, `file` and `line`. `source_rows` are those that were counted.
    """

    model: str
    column: str
    value: object
    complete: bool
    gaps: Rows[Gap]
    build: Json
    graph: Json
    source_cells: Page[Json]
    source_rows: Page[Json]


@dataclass(frozen=True)
class WhyChanged(Result):
    """Why a cell differs between two sides.

    `row` is `kept`, `appeared`, `went` or `unknown`. `bridge` adds up to the change of a sum or a count. That of a
    ratio goes through its `numerator` and `denominator`. `items` are the causes that act together, as a journal's
    header and lines do.
    """

    model: str
    column: str
    since: str
    until: str
    before: object
    after: object
    row: str
    changed: bool | None
    causes: Page[Cause]
    changed_models: list[str]
    dated_models: list[str]
    withdrawn: list[str]
    is_amount: bool
    bridge: Rows[BridgeLine]
    numerator: RatioPart | None
    denominator: RatioPart | None
    gaps: Rows[Gap]
    stale: bool
    items: Page[CauseItem]
    complete: bool
    code_changed: bool


@dataclass(frozen=True)
class WhyMissing(Result):
    """Where the rows that a model lacks were lost. `rows` counts those that it does have."""

    model: str
    rows: int
    reasons: Rows[Reason]
    gaps: Rows[Gap]
    stale: bool
    found: bool
    complete: bool


@dataclass(frozen=True)
class FollowedModel:
    """A model's rows that rest on the chosen ones, and the columns that are made from them."""

    name: str
    rows: Page[Json]
    columns: list[str]


@dataclass(frozen=True)
class Followed(Result):
    """Where some source rows went. `other_reports` show only other columns of the rows that were reached."""

    dataset: str
    chosen: int | None
    chosen_rows: Page[Json]
    complete: bool
    models: Rows[FollowedModel]
    passed_by: list[str]
    reports: list[str]
    other_reports: list[str]
    consumers: Rows[Notice]
    gaps: Rows[Gap]
    stale: bool


@dataclass(frozen=True)
class Sampled(Result):
    """Rows that were drawn, each with its first source rows, and the `source_count` of all."""

    model: str
    columns: list[str]
    population: Population
    rows: Rows[DrawnRow]
    complete: bool
    gaps: Rows[Gap]
