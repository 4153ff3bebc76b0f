"""Runs one erasure from end to end. Each step is recorded when it is done, so any process can finish a killed one."""

import dataclasses
import logging
import re
import uuid
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from breadcrumbs.audit.schemas import drop_reviews
from breadcrumbs.deliveries.removal import erasure as in_history
from breadcrumbs.deliveries.shared_history import require_main_target
from breadcrumbs.engines import Warehouse, connect, sole_builder
from breadcrumbs.erasure import files, tables
from breadcrumbs.erasure.captures import Copies, erase_captured, open_dataset
from breadcrumbs.erasure.preview import Move, moves
from breadcrumbs.erasure.recompute import scratch_schema
from breadcrumbs.erasure.replays import Replays, names_of
from breadcrumbs.erasure.target import Target
from breadcrumbs.erasure.tracked_models import clear_tracked_models
from breadcrumbs.erasure.values import held_in, own_values, pattern
from breadcrumbs.errors import UsageError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.upgrade import upgrade_ledger
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.checksums import NUMBER
from breadcrumbs.state.catalog.shared_capsules import drop_unused
from breadcrumbs.state.history.contract import contracts
from breadcrumbs.state.history.store import Store
from breadcrumbs.state.ledger.erasures import FINISHED, REPORTED, Progress, reports

log = logging.getLogger(__name__)
BEGUN = "begun"
Report = dict[str, Any]  # id, dataset, who, why, versions, quarantined, redacted, closes, files, unreached, also_in


@dataclass(frozen=True)
class ErasureOrder:
    """What an erasure is asked to do."""

    dataset: str
    key: Sequence[str] = dataclasses.field(repr=False)
    who: str
    why: str
    absent: bool = False  # blocks a key that history lacks
    redact: bool = False  # keeps the subject's rows, and blanks what is personal
    change_closes: bool = False


@dataclass(frozen=True)
class Orchestrator:
    """What an erasure needs of whatever runs the builds."""

    rebuild: Callable[[], None]
    folders: Sequence[Path] = ()  # where it keeps its records
    unsearched: Sequence[str] = ()  # where else it does


@dataclass(frozen=True)
class ErasurePreview:
    """What an erasure would do. With an `attempt` it has begun, and `finish` does it."""

    dataset: str
    versions: int
    quarantined: int
    redacted: list[str]
    closes: list[Move]
    attempt: str | None = None


def begin(project: ParsedProject, order: ErasureOrder, *, dry_run: bool = False) -> ErasurePreview:
    """Checks the key and the closes. Records the order, unless it would move a sealed figure unasked."""
    _ = project.manifest  # parsed before the warehouse is held
    with sole_builder(project), connect(project) as warehouse:
        require_main_target(project, warehouse, "An erasure")
        if not dry_run:
            upgrade_ledger(project, warehouse)
        store = open_dataset(project, warehouse, order.dataset)
        subject = in_history.find_subject(store, order.key, absent=order.absent)
        pii = Builds.for_showing(warehouse, project.manifest).pii_of_dataset(order.dataset)
        redacted = _to_redact(store, pii) if order.redact else []
        own = own_values(store, subject, pii, only_pii=order.redact)
        key = {name: None if value is None else str(value) for name, value in subject.key.items()}
        target = Target(names_of(project, store.contract), key, values := list(own), redacted)
        counts = len(subject.sks), sum(subject.quarantined.values())
        preview = ErasurePreview(order.dataset, *counts, redacted, moves(project, warehouse, store.contract, target))
        if dry_run or (preview.closes and not order.change_closes):
            return preview
        texts = {field.name.lower() for field in store.contract.columns if not NUMBER.match(field.type)}
        telling = redacted or sorted({*map(str.lower, key), *pii, *texts.intersection(set().union(*own.values()))})
        others = (other for other in contracts(project.manifest).values() if other.dataset != order.dataset)
        shared = {other.dataset: held_in(Store.open(warehouse, other), values) for other in others}
        progress = Progress(warehouse, str(uuid.uuid4()))
        with warehouse.turns.sole_writer():  # another erasure may be purging the table
            told = {"key": key, "values": values, "shared": shared, "redacted": redacted, "telling": telling}
            progress.record(BEGUN, {"order": order, "closes": preview.closes, **told})
    return dataclasses.replace(preview, attempt=progress.attempt)


def _to_redact(store: Store, pii: Collection[str]) -> list[str]:
    dataset = store.contract.dataset
    if keys := [name for name in store.contract.key if name.lower() in pii]:
        raise UsageError(f"The key {keys[0]} of {dataset} is personal itself, so its rows cannot stay. Drop --redact.")
    if not (columns := sorted({field.name.lower() for field in store.contract.columns}.intersection(pii))):
        raise UsageError(f"No column of {dataset} is marked `pii`, so --redact would blank nothing. Mark them first.")
    has_history = store.exists and not isinstance(store, Copies)
    if has_history and not store.warehouse.patching.can_change_rows(store.relation("versions")):
        raise UsageError("--redact needs tables whose rows can be updated, as Delta's can.")
    return columns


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
        report["unreached"] += warehouse.versions.purge(
            lambda: tables.ever_held(project, warehouse, contract, report.get("telling"))
        )
    report["unreached"] += warehouse.clear_remnants(project)
    with connect(project) as warehouse:
        Progress(warehouse, attempt).record(FINISHED, report)
    return report


def _remove(project: ParsedProject, warehouse: Warehouse, progress: Progress) -> None:
    begun = progress.done[BEGUN]
    order = ErasureOrder(**begun["order"])
    contract = open_dataset(project, warehouse, order.dataset).contract
    target = Target(names_of(project, contract), begun["key"], begun["values"], begun.get("redacted", ()))
    replays = Replays(project, warehouse, contract, progress, target)
    with warehouse.settings.as_dbt(project):
        progress.once("planned", replays.plan)
    progress.once("history", lambda: _from_history(project, warehouse, order, target, progress))
    progress.once("models", lambda: clear_tracked_models(project, warehouse, contract, target))
    progress.once("runs", lambda: {record.key: record.run_id for record in Builds.read(warehouse)})
    with warehouse.settings.as_dbt(project):
        progress.once("replays", lambda: replays.apply(order.who, order.why))
    warehouse.drop_schema(scratch_schema(warehouse))
    drop_reviews(project, warehouse)
    progress.once("failures", lambda: tables.clear_test_failures(project, warehouse, contract))


def _from_history(
    project: ParsedProject, warehouse: Warehouse, order: ErasureOrder, target: Target, progress: Progress
) -> Report:
    if isinstance(store := open_dataset(project, warehouse, order.dataset), Copies):
        done = erase_captured(project, store, order.key, order.who, order.why, target.redacted)
    else:
        signed = (order.dataset, order.key, order.who, order.why)
        done = in_history.erase(project, warehouse, *signed, absent=True, redacted=target.redacted, progress=progress)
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
        *(copy for copy in report["unreached"] if copy != warehouse.can.remnants),
        *tables.not_rebuilt(project, warehouse, contract, done["runs"], models.get("gone", ())),
        *models.get("doubts", ()),
        *tables.exporting(project, warehouse, contract),
        *found,
        *files.other_targets(project, warehouse, contract.dataset),
        *orchestrator.unsearched,
    ]
    also_in = {name for name, texts in shared.items() if texts}.union(*(first["also_in"] for first in earlier))

    def masked(texts: Sequence[str]) -> list[str]:
        """Hides the subject's values in paths and reasons, since the report is stored."""
        sought = pattern(values) or "(?!)"
        return list(dict.fromkeys(re.sub(sought, " [erased] ", text, flags=re.IGNORECASE) for text in texts))

    lists = {"unreached": masked(unreached), "found": masked(found), "files": masked(report["files"])}
    lists |= {name: done[BEGUN][name] for name in ("closes", "telling") if name in done[BEGUN]}
    return {**report, **lists, "why": masked([report["why"]])[0], "also_in": sorted(also_in)}
