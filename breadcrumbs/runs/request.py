"""Defines what a build is asked to do. A request reaches the hook inside dbt through one environment variable."""

import dataclasses
import datetime as dt
import json
import os
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from breadcrumbs.engines import Warehouse
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.state import history
from breadcrumbs.state.ledger.journal import Journal
from breadcrumbs.state.ledger.runs import Run, last_run
from breadcrumbs.util import clock
from breadcrumbs.util.jsontext import to_json

VARIABLE = "BREADCRUMBS_REQUEST"


@dataclass(frozen=True)
class Request:
    """What one build is asked to do."""

    run_id: str = field(default_factory=lambda: str(uuid.uuid4()))
    cut: dt.date = field(default_factory=clock.today)
    known_at: dt.datetime | None = None
    scoped: bool = True  # otherwise every row is computed
    managed: bool = True  # the caller holds the build lock and wants tables measured; false under plain dbt
    schema: str | None = None  # of a replay or close
    sealed: bool = False  # a close stores even its views
    in_full: bool = False  # no cursor or declared fingerprint is trusted
    waived: Sequence[str] = ()  # the ids of dbt tests that are left out, so that they hold nothing back
    progress: str | None = None  # the file through which the hook tells of each node
    keeps_snapshots: bool = False  # what was loaded since the last build is left to a later one
    trial: bool = False  # a replay that is recorded only in its own schema, and reads in place what it does not build

    @property
    def environment(self) -> dict[str, str]:
        return {VARIABLE: to_json(self)}

    @property
    def trial_schema(self) -> str | None:
        return self.schema if self.trial else None

    @classmethod
    def from_environment(cls) -> "Request | None":
        if VARIABLE not in os.environ:
            return None
        sent = cls(**json.loads(os.environ[VARIABLE]))
        known_at = sent.known_at and dt.datetime.fromisoformat(str(sent.known_at))
        return dataclasses.replace(sent, cut=dt.date.fromisoformat(str(sent.cut)), known_at=known_at)


def cut_in_force(warehouse: Warehouse, target: str) -> dt.date:
    """Gives the cut of the last build, or today before the first."""
    last = last_run(warehouse, target)
    return last.cut if last else clock.today()


def cut_due(warehouse: Warehouse, target: str) -> dt.date:
    """Gives the cut in force, or today if a delivery has been loaded or withdrawn since the last build."""
    last = last_run(warehouse, target)
    if last is None:
        return clock.today()
    since = (one for one in Journal.read(warehouse).tags(None).values() if one.position > last.position)
    return clock.today() if any(one.status in ("loaded", "withdrawn") for one in since) else last.cut


def new_run(project: ParsedProject, warehouse: Warehouse, request: Request, variables: Mapping[str, Any]) -> Run:
    declared = {name: value for layer in project.survey.variables[1:2] for name, value in layer.items()}
    kept = last_run(warehouse, project.target) if request.keeps_snapshots else None
    return Run(
        run_id=request.run_id,
        target=project.target,
        replay_schema=request.schema and request.schema.lower(),
        cut=request.cut,
        position=kept.position if kept else history.position(warehouse, request.known_at),
        code_ref=os.environ.get("BREADCRUMBS_CODE_REF") or _git_sha(project),
        version=os.environ.get("BREADCRUMBS_VERSION") or project.survey.version or "unversioned",
        variables=to_json({**declared, **variables}),
        started_at=clock.now(),
    )


def _git_sha(project: ParsedProject) -> str:
    try:
        found = subprocess.run(["git", "rev-parse", "HEAD"], cwd=project.dir, capture_output=True, text=True)
    except FileNotFoundError:
        return "unversioned"
    return "unversioned" if found.returncode else found.stdout.strip()
