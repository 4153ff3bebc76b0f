"""Draws a sample from a close, or from a zip of evidence, which needs no project."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from breadcrumbs.api.answers import Sampled
from breadcrumbs.api.arguments import existing, require_counts
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.evidence.verify import open_evidence
from breadcrumbs.questions.sample import Sample
from breadcrumbs.questions.sides import Side, schema_side
from breadcrumbs.util.results import Rows


def sample(side: Side, model: str, *, size: int, seed: int, limit: int | None, **choice: Any) -> Sampled:
    require_counts(1, size=size, limit=1 if limit is None else limit)
    require_counts(-(2**63), seed=seed)
    drawn = Sample(side, model, size, seed, **choice)
    rows, columns = Rows(drawn.rows(limit)), [column.name for column in drawn.record.columns]
    return Sampled(drawn.record.name, columns, drawn.population, rows, not drawn.gaps, Rows(drawn.gaps))


@contextmanager
def side_in_evidence(file: str | Path, *, show_pii: bool) -> Iterator[Side]:
    with open_evidence(existing(file)) as opened:
        contents = opened.require_intact()
        if opened.unpacked is None:
            raise BreadcrumbsError(f"{file} holds no rows. Ask for the evidence with its data.")
        with opened.unpacked.workspace(mask_pii=not show_pii) as workspace, workspace.mask.errors():
            yield schema_side(workspace, contents.close.schema)
