"""Lets a sensor rest without asking the warehouse, and spaces out its tries at work that keeps failing.

The ledger, not the cursor, says what is done. A sensor that has lost its cursor simply looks again.
"""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import dagster as dg

from breadcrumb_resources.keys import Keys
from breadcrumb_resources.project import ProjectResource
from breadcrumb_resources.tags import project_tag
from breadcrumbs import deliveries
from breadcrumbs.deliveries import landing
from breadcrumbs.deliveries.intake import landed
from breadcrumbs.digests import digest
from breadcrumbs.errors import BusyError
from breadcrumbs.project import Project
from breadcrumbs.warehouse import Warehouse, write_mark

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

    def project(self) -> Project:
        with self.resource.process_config_and_initialize_cm() as resource:
            return resource.project().for_loading()

    def sensor(self, name: str, job: Any, evaluate: Callable[["Tick"], Answer]) -> dg.SensorDefinition:
        def each_tick(context: dg.SensorEvaluationContext) -> Answer:
            tick = Tick(context, self.keys, self.project())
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
    def __init__(self, context: dg.SensorEvaluationContext, keys: Keys, project: Project) -> None:
        self.context = context
        self.keys = keys
        self.project = project
        contracts, ours = deliveries.contracts(project.manifest), {node.name for node in keys.datasets}
        self.contracts = {name: contract for name, contract in contracts.items() if name in ours}
        self.strays = landing.strays(project, contracts)
        self.upstream = self._upstream_events()
        self.signs = self._signs()
        self.kept = _read(context.cursor)

    def _signs(self) -> str:
        """Changes when there may be something to do. It is taken before the warehouse is read, and without it."""
        project, ours = self.project, dg.RunsFilter(tags=project_tag(self.keys.project))
        files = [found for one in self.contracts.values() for found in landed(project, one, {}, wait=False)]
        runs = self.context.instance.get_run_records(ours, limit=1, order_by="update_timestamp")
        return digest(
            [(found.dataset, found.name, found.fingerprint) for found in files],
            [(run.dagster_run.run_id, run.dagster_run.status.value) for run in runs],
            [self.strays, self.upstream, write_mark(project), project.survey.fingerprint, project.parse_error],
            [self.keys.project.survey.fingerprint, sorted(self.keys.ids)],
            # The same moment for every sensor, so that the warehouse wakes once.
            time.time() // (project.settings.recheck_minutes * 60),
        )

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
        return dg.SkipReason(self.kept["said"])

    def rest(self, said: str, *, until_next_try: bool = False) -> dg.SkipReason:
        """Later ticks say the same, until there is a sign of change."""
        self.keep(signs=self.signs, said=said, waits=until_next_try)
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
    """A person can type any cursor."""
    try:
        kept = json.loads(cursor or "{}")
    except ValueError:
        return {}
    return kept if isinstance(kept, dict) else {}
