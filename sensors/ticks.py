"""Lets a sensor rest without asking the warehouse, and spaces out its tries at work that keeps failing.

The ledger, not the cursor, says what is done. A sensor that has lost its cursor simply looks again.
"""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import dagster as dg

from breadcrumb_resources import backlog
from breadcrumb_resources.keys import Keys
from breadcrumb_resources.project import ProjectResource
from breadcrumb_resources.tags import project_tag
from breadcrumb_sensors.runs import last_runs
from breadcrumbs import deliveries
from breadcrumbs.deliveries.files import landing
from breadcrumbs.deliveries.intake import landed
from breadcrumbs.engines import Warehouse, write_mark
from breadcrumbs.errors import BusyError
from breadcrumbs.project import Project
from breadcrumbs.state.history.contract import Contract, contracts
from breadcrumbs.util.digests import digest

INTERVAL = 5  # seconds between ticks
PATIENCE = 20  # seconds to wait for the warehouse; a tick has 60
FIRST_PAUSE, LONGEST_PAUSE = 10, 900  # seconds between tries at the same work
Answer = dg.RunRequest | dg.SkipReason


@dataclass(frozen=True)
class Watch:
    """What one project's sensors and schedule share."""

    keys: Keys
    resource: ProjectResource
    default_status: dg.DefaultSensorStatus

    def project(self, instance: dg.DagsterInstance | None = None) -> Project:
        with dg.build_resources({"project": self.resource}, instance) as resources:
            return resources.project.project().for_loading()

    def sensor(self, name: str, job: Any, evaluate: Callable[["Tick"], Answer]) -> dg.SensorDefinition:
        def each_tick(context: dg.SensorEvaluationContext) -> Answer:
            if backlog.resume(project := self.project(context.instance)):
                return dg.SkipReason("A run of the command line is about to be shown.")
            tick = Tick(context, self.keys, project)
            try:
                return tick.still_resting() or evaluate(tick)
            except BusyError:
                return dg.SkipReason("Another program has the warehouse open.")

        return dg.sensor(
            name=self.keys.named(name),
            job=job,
            description=evaluate.__doc__,
            minimum_interval_seconds=INTERVAL,
            default_status=self.default_status,
        )(each_tick)


class Tick:
    """One evaluation of a sensor: the project as it is now, the signs of change, and what the cursor keeps."""

    def __init__(self, context: dg.SensorEvaluationContext, keys: Keys, project: Project) -> None:
        self.context = context
        self.keys = keys
        self.project = project
        self.kept = _read(context.cursor)
        self.upstream = self._upstream_events()
        self.signs = self._signs()

    @cached_property
    def contracts(self) -> dict[str, Contract]:
        ours = {node.name for node in self.keys.datasets}
        return {name: one for name, one in contracts(self.project.manifest).items() if name in ours}

    @cached_property
    def strays(self) -> list[str]:
        return landing.strays(self.project, contracts(self.project.manifest))

    @cached_property
    def files(self) -> str:
        """Changes with the landing folder. It takes a listing of each dataset, so only one sensor keeps asking."""
        files = [found for one in self.contracts.values() for found in landed(self.project, one, {}, wait=False)]
        return digest([(found.dataset, found.name, found.fingerprint) for found in files], self.strays)

    def _signs(self) -> str:
        """Changes when there may be something to do. It is taken before the warehouse is read, and without it."""
        project = self.project
        return digest(
            [self._newest_run(dg.RunsFilter(tags=project_tag(self.keys.project))), self._others_runs()],
            [self.upstream, write_mark(project), project.survey.fingerprint, project.parse_error],
            [self.keys.project.survey.fingerprint, sorted(self.keys.ids)],
            # The same moment for every sensor, so that the warehouse wakes once.
            time.time() // (project.settings.recheck_minutes * 60),
        )

    def _newest_run(self, among: dg.RunsFilter | None) -> str:
        runs = self.context.instance.get_run_records(among, limit=1, order_by="update_timestamp")
        return digest([(run.dagster_run.run_id, run.dagster_run.status.value) for run in runs])

    def _others_runs(self) -> object:
        """Changes when a run without our tags, such as a person's Materialize, takes up one of our assets or ends."""
        if self.kept.get("newest") != (newest := self._newest_run(None)):
            keys = self.keys
            assets = keys.to_build([*keys.ids, *(node.id for node in keys.tracked)])
            assets += keys.to_load([node.name for node in keys.datasets])
            self.keep(newest=newest, runs=digest(last_runs(self.context.instance, assets)))
        return self.kept.get("runs")

    def _upstream_events(self) -> int:
        """The id of the latest materialization of an asset that ours read."""
        records = self.context.instance.get_asset_records(list(self.keys.upstream)) if self.keys.upstream else ()
        return max((found.asset_entry.last_materialization_storage_id or 0 for found in records), default=0)

    def pending(self, warehouse: Warehouse) -> list[deliveries.Arrival]:
        found = deliveries.pending(self.project, warehouse, wait=False)
        return [arrival for arrival in found if arrival.dataset in self.contracts]

    def still_resting(self) -> dg.SkipReason | None:
        if self.kept.get("signs") != self.signs or (self.kept["waits"] and self._is_time_to_try()):
            return None
        if self.kept.get("files") and self.kept["files"] != self.files:
            return None
        return dg.SkipReason(self.kept["said"])

    def rest(self, said: str, *, until_next_try: bool = False, files: str | None = None) -> dg.SkipReason:
        """Has later ticks say the same, until there is a sign of change, or the landing folder differs from `files`."""
        self.keep(signs=self.signs, said=said, waits=until_next_try, files=files)
        return dg.SkipReason(said)

    def may_try(self, work: str) -> bool:
        if self.kept.get("work") != work:
            self.keep(work=work, tries=0)
        if not self._is_time_to_try():
            return False
        self.keep(tries=min(self.kept["tries"] + 1, 20), at=time.time(), signs=None)
        return True

    def _is_time_to_try(self) -> bool:
        tries = self.kept["tries"]
        return not tries or time.time() >= self.kept["at"] + min(FIRST_PAUSE * 2 ** (tries - 1), LONGEST_PAUSE)

    def keep(self, **values: Any) -> None:
        self.kept |= values
        self.context.update_cursor(json.dumps(self.kept))


def _read(cursor: str | None) -> dict[str, Any]:
    """Reads a cursor, which a person may have set to any text."""
    try:
        kept = json.loads(cursor or "{}")
    except ValueError:
        return {}
    return kept if isinstance(kept, dict) else {}
