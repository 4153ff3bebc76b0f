"""Carrying an erasure on from history into replays and closes, and naming the tables that it cannot reach."""

import dataclasses
from graphlib import TopologicalSorter

from breadcrumbs import clock
from breadcrumbs.audit.close import table_entry
from breadcrumbs.build import measure
from breadcrumbs.build.frames import flat, function_of, load_frame
from breadcrumbs.build.options import ModelOptions, model_options
from breadcrumbs.build.stamp import Stamper
from breadcrumbs.capsule import constant_capsule, dataset_of
from breadcrumbs.ledger.builds import Builds, Record
from breadcrumbs.ledger.closes import record_close, sealed_in
from breadcrumbs.ledger.runs import RUNS, Run, last_run
from breadcrumbs.project import Project
from breadcrumbs.warehouse import Warehouse


def reach_replays(project: Project, warehouse: Warehouse, dataset: str, who: str, why: str) -> None:
    """Runs each table's own SQL again. Its source views no longer have the subject."""
    builds = Builds.read(warehouse)
    for schema in sorted({row["replay_schema"] for row in RUNS.read(warehouse, "where replay_schema is not null")}):
        run = last_run(warehouse, project.target, schema)
        held = {record.key: record for record in builds if record.relation.schema == schema}
        order = TopologicalSorter({key: set(record.inputs) - {key} for key, record in held.items()}).static_order()
        reached = [held[key] for key in order if key in held and _holds(warehouse, held[key], dataset)]
        for record in reached if run else ():
            if record.kind != "source" and not record.is_view:
                assert run is not None
                _compute_again(project, warehouse, builds, run, record)
        builds.save(warehouse)
        if reached and (close := sealed_in(warehouse, schema)):
            renewed = {record.name: table_entry(warehouse, record) for record in reached}
            tables = [renewed.get(table["name"], table) for table in close.tables]
            entry = dataclasses.replace(close, event="erased", who=who, why=why, recorded_at=clock.now(), tables=tables)
            record_close(warehouse, entry.sealed_after(close.seal))


def not_reached(warehouse: Warehouse, dataset: str, since: Builds) -> list[str]:
    """`since` is the ledger as it was when the subject left history."""
    builds, copies = Builds.read(warehouse), []
    for record in builds:
        if record.kind == "source" or record.is_view or not _holds(warehouse, record, dataset):
            continue
        if record.keeps_history:
            copies.append(f"{record.relation.label} keeps history of its own ({record.materialized})")
        elif record == since.records.get(record.key) or not record.finished:
            copies.append(f"{record.relation.label} was made from {dataset}, and was not built again")
    return copies


def _holds(warehouse: Warehouse, record: Record, dataset: str) -> bool:
    return dataset in map(dataset_of, record.verified_for) and warehouse.exists(record.relation)


def _compute_again(project: Project, warehouse: Warehouse, builds: Builds, run: Run, record: Record) -> None:
    node = next((node for node in project.manifest.built if node.name == record.name), None)
    if record.kind == "python" and node and node.kind == "python":
        # Its inputs are recorded in the order in which they are declared.
        frames = [load_frame(warehouse, read.relation)[0] for read in builds.inputs(record)]
        frame = flat(function_of(project, node)(**dict(zip(node.config["asset"]["inputs"], frames, strict=True))))
        capsule = constant_capsule(record.verified_for, (record.routes or ())[0], run.build)
        warehouse.write_frame(record.relation, frame, {record.capsule or "trace": capsule})
    elif record.sql and not record.keeps_history:
        options = model_options(node) if node else ModelOptions()
        stamper = Stamper(warehouse, builds, run.build, project.settings.src_set)
        sql, _ = stamper.stamp(record, options if record.capsule else ModelOptions(trace=False))
        warehouse.replace_table(record.relation, sql)
    else:
        return
    builds.add(measure.measured(warehouse, record.but(reason="a subject was erased", rows_added=None)))
