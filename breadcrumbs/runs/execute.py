"""Has dbt build or test some nodes, with our hook inside it."""

import json
import logging
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from breadcrumbs.declared.dbt_command import CHOSEN, dbt_program, selection_of
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.events import Event, Logged, Outcome, Recorded
from breadcrumbs.runs.progress import Follower
from breadcrumbs.runs.request import Request
from breadcrumbs.util.secrets import redacted

log = logging.getLogger(__name__)

WARNING = "Data Breadcrumbs: "  # starts what the hook warns of, in dbt's log
NO_HOOK = "dbt ran without our hook, and so built nothing. Install Data Breadcrumbs again."
PROGRESS = re.compile(r"^\d+ of \d+ (?!START|PASS)")
KEPT = ("status", "failures", "execution_time")  # of each result, beside its message

Entries = Iterable[Mapping[str, Any]]  # nodes and tests, as in manifest.json


def follow_dbt(
    project: ParsedProject, request: Request, verb: str, entries: Entries, outcome: Outcome, *, live: bool = False
) -> Iterator[Event]:
    """Has dbt take up these and no others, and adds its results to the outcome. `live` also yields each record."""
    safe = partial(redacted, secrets=_secrets(project))
    with tempfile.TemporaryDirectory(prefix="dbt-", dir=project.work_dir) as name:
        folder = Path(name)
        follower, written = Follower(folder / "records"), folder / "run_results.json"
        request = replace(request, progress=str(follower.path)) if live else request
        selection = selection_of((entry["unique_id"] for entry in entries), folder)
        dbt = dbt_program(project, [verb, *selection, "--log-level-file", "none"], folder, request.environment)
        with closing(dbt.lines()) as lines:
            for line in map(safe, lines):
                _log(line)
                yield Logged(line)
                if news := follower.news():
                    yield Recorded(news)
        if dbt.succeeded and (folder / CHOSEN).exists():
            outcome.fail(NO_HOOK)
            return
        found = json.loads(written.read_bytes())["results"] if written.exists() else []
    results = {
        one["unique_id"]: {"message": one["message"] and safe(one["message"]), **{name: one[name] for name in KEPT}}
        for one in found
    }
    if not (outcome.add_results(results) or dbt.succeeded):
        outcome.fail(safe(dbt.printed) or "dbt ended without a word.")


def run_nodes(project: ParsedProject, request: Request, verb: str, entries: Entries) -> Outcome:
    """Has dbt take up these nodes and tests, outside any release."""
    outcome = Outcome()
    for _ in follow_dbt(project, request, verb, entries, outcome):
        pass
    return outcome


def _secrets(project: ParsedProject) -> list[str]:
    """Lists the values from the environment that the project reads, but for those in its tables' names."""
    names = " ".join([project.target, *(str(node.relation) for node in project.manifest.nodes.values())]).lower()
    return [value for value in project.secrets.of(project.survey.environment) if value.lower() not in names]


def _log(line: str) -> None:
    if WARNING in line:
        log.warning("Warning: %s", line.partition(WARNING)[2])
    elif PROGRESS.match(line):
        log.info("%s", re.sub(r" \.{3,} ", " ", line))
