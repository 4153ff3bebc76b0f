"""Reads a side of a comparison (a run, a target, a close or a schema) as the records of its models."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from breadcrumbs.engines import Warehouse, connect
from breadcrumbs.errors import UsageError
from breadcrumbs.masking import Mask
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sql.capsule import is_capsule
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog import measure
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.closes import schema_named
from breadcrumbs.state.ledger.runs import last_run, runs_named


@dataclass(frozen=True)
class ComparedSide:
    """One of the two sets of tables that are compared."""

    name: str
    project: ParsedProject
    warehouse: Warehouse
    builds: Builds  # as they stood
    models: dict[str, Record]
    gone: frozenset[str] = frozenset()  # the models whose rows have since been replaced
    whole: bool = True  # it should have every model; one schema of the current tables has only some

    def mask(self, *, is_on: bool) -> Mask:
        return Mask(lambda: self.builds.marked(self.project.manifest), is_on=is_on)


@contextmanager
def open_sides(project: ParsedProject, first: str, second: str) -> Iterator[tuple[ComparedSide, ComparedSide]]:
    targets = {name: name if name in project.profile.targets else project.target for name in (first, second)}
    projects = {
        target: project if target == project.target else ParsedProject(project.dir, target)
        for target in targets.values()
    }
    for opened in projects.values():
        _ = opened.manifest  # parsed before any warehouse is held
    with connect(projects[targets[first]], read_only=True) as warehouse:
        one = _side(projects[targets[first]], warehouse, first)
        if targets[first] == targets[second]:
            yield one, _side(one.project, warehouse, second)
        else:
            with connect(projects[targets[second]], read_only=True) as other:
                yield one, _side(projects[targets[second]], other, second)


def _side(project: ParsedProject, warehouse: Warehouse, name: str) -> ComparedSide:
    builds = Builds.read(warehouse)
    if name in ("current", project.target):
        records = (builds.get(node.relation) for node in project.manifest.built)
        return ComparedSide(name, project, warehouse, builds, {record.name: record for record in records if record})
    schema = schema_named(warehouse, name)
    if replayed := last_run(warehouse, project.target, schema):
        return _of_run(project, warehouse, builds, name, replayed.run_id, as_now=True)
    if tables := warehouse.names(Relation(schema, "", project.manifest.catalog)):
        relations = [Relation(schema, table, project.manifest.catalog) for table in sorted(tables)]
        built = [record for record in map(builds.get, relations) if record and record.kind != "source"]
        found = built or [_unrecorded(warehouse, relation) for relation in relations]
        return ComparedSide(name, project, warehouse, builds, {record.name: record for record in found}, whole=False)
    runs = runs_named(warehouse, name)
    if len(runs) == 1:
        return _of_run(project, warehouse, builds, name, runs[0], as_now=False)
    raise UsageError(
        f"'{name}' is not `current`, a dbt target, a close, a schema with tables, or the id of one run."
        " `breadcrumbs closes` lists the closes."
    )


def _of_run(
    project: ParsedProject, warehouse: Warehouse, now: Builds, name: str, run_id: str, *, as_now: bool
) -> ComparedSide:
    then = now if as_now else Builds.after_run(warehouse, run_id)
    models = {record.name: record for record in then if record.run_id == run_id and record.kind != "source"}

    def is_stored(record: Record) -> bool:
        needed = [record, *(then.upstream(record) if record.is_view else ())]
        is_unchanged = all(now.records[one.key].generation == one.generation for one in needed)
        return is_unchanged and warehouse.exists(record.relation)

    gone = frozenset(key for key in models if not is_stored(models[key]))
    return ComparedSide(name, project, warehouse, then, models, gone)


def _unrecorded(warehouse: Warehouse, relation: Relation) -> Record:
    """Makes a record for a table that the ledger does not know, such as a copy by hand, from its capsules."""
    columns = warehouse.columns(relation) or []
    capsule = next((column.name for column in columns if is_capsule(column)), None)
    visible = tuple(column for column in columns if column.name != capsule)
    record = Record(relation.name, "model", relation, "table", "rebuilt", columns=visible, capsule=capsule)
    record = measure.measured(warehouse, record)
    tags = {tag for found in record.capsules or () for tag in found["src_set"] or ()}
    return record.but(verified_for=tuple(sorted(tags)))
