"""One erasure from end to end. Each step is recorded when it is done, so any process can finish a killed one."""

import dataclasses
import logging
import re
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from breadcrumbs.catalog.builds import Builds
from breadcrumbs.catalog.shared_capsules import drop_unused
from breadcrumbs.deliveries import erasure as in_history
from breadcrumbs.erasure import files, tables
from breadcrumbs.erasure.captures import Copies, erase_captured, open_dataset
from breadcrumbs.erasure.recompute import scratch_schema
from breadcrumbs.erasure.replays import Replays
from breadcrumbs.erasure.tracked_models import clear_tracked_models
from breadcrumbs.erasure.values import held_in, own_values, pattern
from breadcrumbs.history.contract import contracts
from breadcrumbs.history.store import Store
from breadcrumbs.ledger.erasures import FINISHED, REPORTED, Progress, reports
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.warehouse import Warehouse, connect, sole_builder

log = logging.getLogger(__name__)
BEGUN = "begun"
Report = dict[str, Any]  # id, dataset, who, why, versions, quarantined, files, unreached, also_in


@dataclass(frozen=True)
class Order:
    dataset: str
    key: Sequence[str] = dataclasses.field(repr=False)
    who: str
    why: str


@dataclass(frozen=True)
class Orchestrator:
    """What an erasure needs of whatever runs the builds."""

    rebuild: Callable[[], None]
    folders: Sequence[Path] = ()  # where it keeps its records
    unsearched: Sequence[str] = ()  # where else it does


def begin(project: ParsedProject, order: Order, *, absent: bool = False) -> str:
    """Checks the key and records the order. Returns the attempt, for `finish`."""
    _ = project.manifest  # parsed before the warehouse is held
    with connect(project) as warehouse:
        store = open_dataset(project, warehouse, order.dataset)
        subject = in_history.find_subject(store, order.key, absent=absent)
        values = own_values(store, subject, project.manifest.find(order.dataset).pii)
        others = (other for other in contracts(project.manifest).values() if other.dataset != order.dataset)
        shared = {other.dataset: held_in(Store.open(warehouse, other), values) for other in others}
        key = {name: None if value is None else str(value) for name, value in subject.key.items()}
        progress = Progress(warehouse, str(uuid.uuid4()))
        with warehouse.sole_writer():  # another erasure may be purging the table
            progress.record(BEGUN, {"order": order, "key": key, "values": values, "shared": shared})
    return progress.attempt


def finish(project: ParsedProject, attempt: str, orchestrator: Orchestrator) -> Report:
    """Does every step that is not done yet."""
    with sole_builder(project), connect(project) as warehouse:
        progress = Progress(warehouse, attempt)
        searched = REPORTED in progress.done
        if not searched:
            _remove(project, warehouse, progress)
    if not searched:
        orchestrator.rebuild()
    with sole_builder(project), connect(project) as warehouse:
        progress = Progress(warehouse, attempt)
        report = progress.once(REPORTED, lambda: _search(project, warehouse, progress, orchestrator))
        progress.forget()
        contract = open_dataset(project, warehouse, report["dataset"]).contract
        report["unreached"] += warehouse.purge(lambda: tables.ever_held(project, warehouse, contract))
    report["unreached"] += warehouse.clear_remnants(project)
    with connect(project) as warehouse:
        Progress(warehouse, attempt).record(FINISHED, report)
    return report


def _remove(project: ParsedProject, warehouse: Warehouse, progress: Progress) -> None:
    begun = progress.done[BEGUN]
    order = Order(**begun["order"])
    contract = open_dataset(project, warehouse, order.dataset).contract
    replays = Replays(project, warehouse, contract, progress, begun["key"], begun["values"])
    with warehouse.as_dbt(project):
        progress.once("planned", replays.plan)
    progress.once("history", lambda: _from_history(project, warehouse, order))
    progress.once("models", lambda: clear_tracked_models(project, warehouse, contract, begun["key"], begun["values"]))
    progress.once("runs", lambda: {record.key: record.run_id for record in Builds.read(warehouse)})
    with warehouse.as_dbt(project):
        progress.once("replays", lambda: replays.apply(order.who, order.why))
    warehouse.drop_schema(scratch_schema(warehouse))
    progress.once("failures", lambda: tables.clear_test_failures(project, warehouse, contract))


def _from_history(project: ParsedProject, warehouse: Warehouse, order: Order) -> Report:
    if isinstance(store := open_dataset(project, warehouse, order.dataset), Copies):
        done = erase_captured(store, order.key, order.who, order.why)
    else:
        done = in_history.erase(project, warehouse, order.dataset, order.key, order.who, order.why, absent=True)
    return {name: value for name, value in vars(done).items() if name != "key"}


def _search(project: ParsedProject, warehouse: Warehouse, progress: Progress, orchestrator: Orchestrator) -> Report:
    done, report, models = progress.done, progress.done["history"], progress.done.get("models", {})
    values, shared = done[BEGUN]["values"], done[BEGUN]["shared"]
    contract = open_dataset(project, warehouse, report["dataset"]).contract
    log.info("Searching tables and files for the subject's values.")
    drop_unused(warehouse)
    tables.redact_reasons(warehouse, values)
    found = [
        *done["replays"],
        *tables.search_tables(project, warehouse, values, {text for texts in shared.values() for text in texts}),
        *files.sweep_files(project, contract.dataset, values, orchestrator.folders),
    ]
    earlier = reports(warehouse, report["id"])
    # History has lost the values by a second erasure, which must not seem to have reached what the first found.
    found += [copy for first in earlier for copy in first["found"]]
    unreached = [
        *(copy for copy in report["unreached"] if copy != warehouse.remnants),
        *tables.not_rebuilt(project, warehouse, contract, done["runs"], models.get("gone", ())),
        *models.get("doubts", ()),
        *tables.exporting(project, warehouse, contract),
        *found,
        *files.other_targets(project, contract.dataset),
        *orchestrator.unsearched,
    ]
    also_in = {name for name, texts in shared.items() if texts}.union(*(first["also_in"] for first in earlier))

    def masked(texts: Sequence[str]) -> list[str]:
        """The report is stored, and a path or a reason may quote a value."""
        sought = pattern(values) or "(?!)"
        return list(dict.fromkeys(re.sub(sought, " [erased] ", text, flags=re.IGNORECASE) for text in texts))

    lists = {"unreached": masked(unreached), "found": masked(found), "files": masked(report["files"])}
    return {**report, **lists, "why": masked([report["why"]])[0], "also_in": sorted(also_in)}
