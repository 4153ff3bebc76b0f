"""Puts the product into a dbt project, and takes it out again."""

import shutil
from contextlib import suppress
from pathlib import Path

from breadcrumbs.declared.settings import FILE_NAME, read_yaml
from breadcrumbs.engines import Native, Warehouse, sole_builder
from breadcrumbs.errors import EngineError
from breadcrumbs.project import Project
from breadcrumbs.sql.text import quote_all
from breadcrumbs.state import history
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.locations import Locations
from breadcrumbs.state.catalog.shared_capsules import drop_unused, make_inline
from breadcrumbs.state.history.contract import contracts
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.runs import find_run
from breadcrumbs.util.files import is_url

SETTINGS = """\
# Data Breadcrumbs traces this dbt project while this file is here. Every setting is optional.

track: true              # keep the history of sources, incremental models and dbt snapshots; or a dbt selector
# capsule_storage: shared  # each capsule once, and a model's name is a view; or `inline`: on every row
# select: tag:pilot      # a dbt selector of the models to trace; by default all
# src_set: consulted     # or `fed`: name only the versions whose rows went into a row
# landing: landing       # where deliveries arrive, in a folder for each dataset
# ledger_schema: ledger
# vars: {}               # dbt variables for `breadcrumbs run`
"""
# dbt's setting, its default, and the example's folder that goes there
MACRO_FOLDERS = (("macro-paths", "macros", "breadcrumbs"), ("test-paths", "tests", "generic"))


def initialise(project: Project, macros_from: Path | None) -> list[Path]:
    """Returns the files that it added. One that is there already is left as it is."""
    # Deliveries and the copies kept of them are data, which does not belong in git.
    files = {
        project.dir / FILE_NAME: SETTINGS,
        project.landing / ".gitignore": "*\n!.gitignore\n",
        project.dir / ".breadcrumbs" / ".gitignore": "*\n",
    }
    if is_url(project.settings.landing):
        del files[project.landing / ".gitignore"]
    added = [path for path in files if not path.exists()]
    for path in added:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(files[path], encoding="utf-8")
    declared = read_yaml(project.dir / "dbt_project.yml")
    for setting, default, folder in MACRO_FOLDERS if macros_from else ():
        assert macros_from is not None
        destination = project.dir / (declared.get(setting) or [default])[0] / folder
        destination.mkdir(parents=True, exist_ok=True)
        for file in sorted((macros_from / default / folder).glob("*.sql")):
            if not (destination / file.name).exists():
                added.append(Path(shutil.copyfile(file, destination / file.name)))
    return added


def remove(project: Project) -> list[str]:
    """Takes the product out, and returns what it did."""
    done = _remove_capsules(project) if project.is_supported else []
    (project.dir / FILE_NAME).replace(project.dir / f"{FILE_NAME}.removed")
    return [*done, f"{FILE_NAME} is now {FILE_NAME}.removed."]


def _remove_capsules(project: Project) -> list[str]:
    """Takes the capsule out of what dbt only adds to, where it would trip on it. Other tables it replaces."""
    done, manifest = [], project.manifest
    with sole_builder(project), project.warehouse() as warehouse:
        is_main = not Locations.read(project, warehouse).own_schema
        builds = Builds.read(warehouse)
        records = list(filter(None, [builds.get(node.relation) for node in manifest.built]))
        records += _shared_and_deleted(project, warehouse, builds, records)
        sources = [contract.relation for contract in contracts(manifest).values() if is_main]
        losing = [*sources, *(record.relation for record in records if record.keeps_history and record.capsule)]
        at_risk = {view.relation.label for view in warehouse.dependents.views_over(losing)}
        readers = warehouse.dependents.views_over([*sources, *(record.relation for record in records)])
        # Readers first, so that none of ours still names the capsule of the view that is being replaced.
        for record in reversed(records):
            if record.relation.label in at_risk and _untrace_view(warehouse, builds, record):
                done.append(f"{record.relation.label} no longer has the column {record.capsule}.")
        for contract in contracts(manifest).values():
            if not is_main:
                done.append(
                    f"{contract.relation.label} is the main target's, and keeps its capsule until that is removed."
                )
            elif pin := history.pinned(warehouse, contract):
                names = quote_all(column.name for column in contract.columns)
                rows = f"select {names} from ({history.rows_at(warehouse, contract, *pin)}) as at_cut"
                warehouse.replace_view(contract.relation, rows)
                done.append(f"{contract.relation.label} now shows its declared columns, and stays at the cut {pin[0]}.")
        for record in records:
            if make_inline(warehouse, record.relation):
                done.append(f"{record.relation.label} is a table again.")
            stored = warehouse.columns(record.relation) if record.keeps_history and record.capsule else None
            if record.capsule in [column.name for column in stored or ()]:
                cost = warehouse.drop_column(record.relation, record.capsule or "") or ""
                done.append(f"{record.relation.label} no longer has the column {record.capsule}. {cost}".strip())
            builds.add(
                record.but(
                    action="failed", shared=False, reason="the product was removed, and dbt may have built it since"
                )
            )
        builds.save(warehouse)
        drop_unused(warehouse)
        for view in (view for view in readers if not warehouse.exists(view.relation)):
            done.append(f"{view.relation.label} was dropped, and cannot be made again. It was: {view.statements[0]}")
    return done


def _shared_and_deleted(project: Project, warehouse: Warehouse, builds: Builds, kept: list[Record]) -> list[Record]:
    """Lists this target's models that have left the project. dbt would have left a table of each, and not a view."""
    keys = {record.key for record in kept}
    left = (record for record in builds if record.shared and record.key not in keys)
    return [record for record in left if (run := find_run(warehouse, record.run_id)) and run.target == project.target]


def _untrace_view(warehouse: Warehouse, builds: Builds, record: Record) -> bool:
    """Makes a traced view from the model's own SQL, so that it and its readers outlive its inputs' capsules."""
    from breadcrumbs.sql.steps import plain_sql

    names = [column.name for column in warehouse.describe(record.relation)]
    if record.is_view and record.finished and record.sql and record.capsule in names:
        with suppress(EngineError):  # it is then named among those that were dropped
            warehouse.replace_view(record.relation, Native(plain_sql(builds.query(record))))
            return True
    return False
