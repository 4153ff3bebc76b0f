"""Takes the subject out of the tracked models, and out of the captures of every model that was ever tracked."""

import json
import uuid
from collections.abc import Callable, Iterator, Sequence, Set

from breadcrumbs.engines import Warehouse
from breadcrumbs.erasure.captures import recount
from breadcrumbs.erasure.kept_rows import Removal
from breadcrumbs.erasure.replays import made_from
from breadcrumbs.erasure.target import Target
from breadcrumbs.errors import EngineError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sql.capsule import dataset_of
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.history.capture_store import CaptureStore
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.state.history.store import listed
from breadcrumbs.state.ledger import journal as ledger
from breadcrumbs.state.ledger.builds import BUILDS, Record

Era = tuple[int, int, str]  # one form of a model: its last capture's position, its last ledger entry, and its key


def clear_tracked_models(
    project: ParsedProject, warehouse: Warehouse, contract: Contract, target: Target
) -> dict[str, list[str]]:
    """Gives the keys of the models that the subject is known to be `gone` from, and `doubts` about captures."""

    def removal_from(builds: Builds, record: Record) -> Removal:
        return Removal.of(project.manifest, builds, record, target)

    builds, gone = Builds.read(warehouse), []
    for record in made_from(project, builds, contract).values():
        if record.history and record.kind != "source" and warehouse.exists(record.relation):
            gone += [record.key] if _clear_table(warehouse, builds, record, removal_from(builds, record)) else []
    eras = _eras(warehouse, target.datasets - {contract.dataset})
    doubts = (_clear_captures(warehouse, history, eras[history], removal_from) for history in eras)
    return {"gone": gone, "doubts": sorted({doubt for found in doubts for doubt in found})}


def _clear_table(warehouse: Warehouse, builds: Builds, record: Record, removal: Removal) -> bool:
    try:
        with warehouse.transaction():
            removal.apply(warehouse, record.relation)
    except EngineError:  # the table cannot be updated, or a constraint forbids NULL
        return False
    rows = warehouse.value(f"select count(*) from {record.relation}")
    unknown = {"previous": "", "changed_columns": None, "drift": None, "capsules": None, "tests": record.tests.voided()}
    builds.add(record.but(reason="a subject was erased", generation=uuid.uuid4().hex[:16], row_count=rows, **unknown))
    builds.save(warehouse)
    return not removal.doubt


def _eras(warehouse: Warehouse, sources: Set[str]) -> dict[str, list[Era]]:
    """Lists the forms that each model's history has had, and those of `sources`. Rows were made by their day's SQL."""
    found: dict[str, list[Era]] = {}
    forms, last = dict[str, object](), dict[str, object]()
    names = listed(["", *sorted({dataset_of(entry.tag) for entry in ledger.Journal.read(warehouse).captures.of(None)})])
    chosen = f"model in ({names}) and (kind <> 'source' or model in ({listed(['', *sorted(sources)])}))"
    for row in BUILDS.read(warehouse, f"where {chosen} order by seq"):
        state, key = json.loads(row["state"]), row["relation"]
        if row["definition"]:
            defined = json.loads(row["definition"])
            forms[key] = (defined.get("refresh_sql") or defined["sql"], defined["columns"])
        if history := state.get("history"):
            eras = found.setdefault(history, [])
            if last.get(history) == forms[key]:  # the same era goes on
                eras.pop()
            eras.append((state["captured"], row["seq"], key))
            last[history] = forms[key]
    return found


def _clear_captures(
    warehouse: Warehouse, history: str, eras: Sequence[Era], removal_from: Callable[[Builds, Record], Removal]
) -> Iterator[str]:
    earlier = ((Builds.read(warehouse, f"seq <= {seq}"), key) for _, seq, key in eras)
    removals = [removal_from(builds, builds.records[key]) for builds, key in earlier]
    if not any(removal.holders or removal.unsure for removal in removals):
        return
    versions = CaptureStore.at(warehouse, history, ledger.Journal.read(warehouse)).relation("versions")
    try:
        with ledger.writing(warehouse) as (journal, position):
            store, ends = CaptureStore.at(warehouse, history, journal), [0, *(era[0] for era in eras[:-1]), position]
            for removal, after, until in zip(removals, ends, ends[1:], strict=False):
                for one in store.each_layout:
                    homes = {name.lower(): homes[0] for name, homes in one.layout.homes.items()}
                    removal.apply_among(warehouse, versions, homes, f"pos > {after} and pos <= {until}")
            recount([store], journal, position)
    except EngineError:
        yield f"{versions.label} could not be cleared"
    yield from (f"{versions.label} {removal.doubt}" for removal in removals if removal.unsure)
