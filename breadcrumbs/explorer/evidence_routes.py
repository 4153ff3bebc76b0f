"""Answers the pages' requests from a zip of evidence, with no project."""

import os
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from breadcrumbs.errors import UsageError
from breadcrumbs.evidence.contents import CloseContents
from breadcrumbs.evidence.page import page_of
from breadcrumbs.evidence.verify import OpenedEvidence
from breadcrumbs.explorer import closes
from breadcrumbs.explorer.table_routes import Asked, Download, TableApi, routes_of
from breadcrumbs.explorer.visit import TableVisit
from breadcrumbs.rows.recorded import State, Workspace


@dataclass(frozen=True)
class ServedEvidence:
    """A zip that holds, as requests share it."""

    name: str
    opened: OpenedEvidence
    contents: CloseContents
    row_key: str = field(default_factory=lambda: os.urandom(16).hex())
    remembered: dict[str, dict[Hashable, Any]] = field(default_factory=dict)


class EvidenceVisit(TableVisit):
    """A visit to the tables of a zip, which never change."""

    def __init__(self, served: ServedEvidence, workspace: Workspace, *, show_pii: bool) -> None:
        super().__init__(workspace.warehouse, served.contents.close.schema, served.remembered, show_pii=show_pii)
        self._served, self._workspace = served, workspace

    @cached_property
    def state(self) -> State:
        return State(self._workspace, self._workspace.builds())

    @cached_property
    def row_key(self) -> str:
        return self._served.row_key

    @cached_property
    def stamp(self) -> str:
        return self._served.opened.verdict.sha256


class EvidenceApi(TableApi[TableVisit]):
    """The answers to one request about a zip. Each public method is a route."""

    def __init__(self, served: ServedEvidence, asked: Asked, folder: Path, held: ExitStack, *, show_pii: bool) -> None:
        super().__init__(asked, folder, held, show_pii=show_pii)
        self._served, self._contents, self._verdict = served, served.contents, served.opened.verdict

    @contextmanager
    def _visiting(self) -> Iterator[TableVisit]:
        served = self._served
        if served.opened.unpacked is None:
            raise UsageError("This zip holds no rows. Ask for the evidence with its data.")
        with served.opened.unpacked.workspace(mask_pii=not self._show_pii) as workspace, workspace.mask.errors():
            yield EvidenceVisit(served, workspace, show_pii=self._show_pii)

    def stamp(self) -> object:
        return self._verdict.sha256

    def overview(self) -> object:
        contents, close = self._contents, self._contents.close
        tables = [
            {"name": sealed.name, "rows": sealed.rows, "stale": False, "failed": False}
            | {"group": "sources" if table.kind == "source" else "models" if table.reports is None else "reported"}
            for sealed, table in zip(contents.sealed, contents.tables, strict=True)
            if contents.with_data
        ]
        tables.sort(key=lambda table: ("reported", "models", "sources").index(str(table["group"])))
        version = {"schema": "", "name": close.name, "kind": "close", "cut": close.cut, "tables": tables}
        return {
            "project": self._served.name,
            "target": "evidence",
            "versions": [version | {"label": f"Close {close.name}, at {close.cut}"}],
            "masked": not self._show_pii,
            "stamp": self._verdict.sha256,
            "is_evidence": True,
        }

    def close(self) -> object:
        contents, verdict = self._contents, self._verdict
        found = closes.described(contents.entries, verdict.signatures, contents.restated_by, approved=verdict.approved)
        return found | {"faults": [], "gaps": verdict.gaps, "warnings": []}

    def since(self) -> object:
        return {"events": [event.model_dump() for event in self._contents.later], "as_of": self._contents.written_at}

    def verify(self) -> object:
        return self._served.opened.performed()

    def page(self) -> Download:
        (path := self._folder / "index.html").write_bytes(page_of(self._contents))
        return Download(path, "evidence.html", {})


EVIDENCE_ROUTES = routes_of(EvidenceApi)
