"""Holds the current tables against a full rebuild at a run's pin: their rows, snapshots and routes."""

import dataclasses

from breadcrumbs.audit.compare import LAST_DIGITS, Comparison, ModelComparison, compare_model
from breadcrumbs.audit.past import Past
from breadcrumbs.audit.replay import replay
from breadcrumbs.audit.schemas import scratch_schemas
from breadcrumbs.audit.sides import ComparedSide, open_sides
from breadcrumbs.declared.manifest import Manifest, Node
from breadcrumbs.declared.options import may_drift
from breadcrumbs.engines import connect, sole_builder
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.capture import capture_all, missed_changes
from breadcrumbs.runs.compare.diff_rows import comparable
from breadcrumbs.runs.compare.last_digits import differ_in_last_digits
from breadcrumbs.runs.request import Request
from breadcrumbs.sql.text import quote_all
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.code import DISPROVEN, UNPROVEN
from breadcrumbs.state.ledger.runs import find_run, runs_named
from breadcrumbs.util.results import Rows


def verify_run(project: ParsedProject, run_id: str) -> Comparison:
    """Compares a run's tables with a full rebuild. A model not shown to be `same` or different is `unknown`."""
    with connect(project, read_only=True) as warehouse:
        run_id = next(iter(runs_named(warehouse, run_id)), run_id)
        run = find_run(warehouse, run_id)
    if run is None:
        return _nothing_verified(project.manifest, "the run stopped before it pinned a cut")
    request = Request(cut=run.cut, in_full=True)
    capture_all(project, request)
    with connect(project, read_only=True) as warehouse:
        missed, builds = missed_changes(warehouse, request.run_id), Builds.read(warehouse)
    # No rebuild gives the rows of a model that keeps history on purpose. Its readers are held against it as it stands.
    kept = (node for node in project.manifest.built if _keeps_history_on_purpose(node))
    past = Past(models={n.id: one.but(history="") for n in kept if (one := builds.get(n.relation)) and one.finished})
    with scratch_schemas(project, ["verify"]) as [schema]:
        try:
            replay(project, run.cut, schema, run.started_at, past=past)
        except BreadcrumbsError as error:
            return _nothing_verified(project.manifest, "the full rebuild failed", str(error))
        with open_sides(project, "current", schema) as (current, rebuilt):
            unrepeatable = _unrepeatable(project.manifest, current)
            models = [_verified(name, current, rebuilt, run_id, name in unrepeatable) for name in rebuilt.models]
    _distrust(project, {model.name for model in models if model.verdict == "different"})
    same = all((model.same_rows or model.verdict == LAST_DIGITS) and model.same_snapshots for model in models)
    return Comparison("current", "a full rebuild", same and not missed, Rows(models), [f"{said}." for said in missed])


def _keeps_history_on_purpose(node: Node) -> bool:
    return node.kind == "snapshot" or (node.materialized == "incremental" and not may_drift(node))


def _distrust(project: ParsedProject, names: set[str]) -> None:
    """Leaves the models stale until they are built again."""
    if not names:
        return
    with sole_builder(project), connect(project) as warehouse:
        builds = Builds.read(warehouse)
        for record in filter(None, (builds.get(n.relation) for n in project.manifest.built if n.name in names)):
            builds.add(record.but(code={UNPROVEN: DISPROVEN}))
        builds.save(warehouse)


def _nothing_verified(manifest: Manifest, reason: str, *warnings: str) -> Comparison:
    models = [ModelComparison(node.name, "unknown", note=reason) for node in manifest.built]
    return Comparison("current", "a full rebuild", False, Rows(models), list(warnings))


def _unrepeatable(manifest: Manifest, current: ComparedSide) -> set[str]:
    records = ((node, current.models.get(node.name)) for node in manifest.built)
    built = ((node, record) for node, record in records if record and not _keeps_history_on_purpose(node))
    origins = [node.id for node, record in built if record.keeps_history or record.unrepeatable]
    return {node.name for node in manifest.downstream(origins)}


def _verified(
    name: str, current: ComparedSide, rebuilt: ComparedSide, run_id: str, unrepeatable: bool
) -> ModelComparison:
    record = current.models.get(name)
    if not (record and record.finished and record.run_id == run_id):
        return ModelComparison(name, "unknown", note="it failed, or was held back")
    found = compare_model(name, current, rebuilt, with_routes=not unrepeatable)
    if rebuilt.models[name].copy_of:
        return dataclasses.replace(found, note="it keeps history on purpose, and was taken as it stands")
    if found.rows and not found.layout and _differs_in_last_digits(name, current, rebuilt, not unrepeatable):
        return dataclasses.replace(found, verdict=LAST_DIGITS)
    if unrepeatable and not found.same_rows:
        note = (
            "it differs, and may rightly: it, or a model before it, is volatile or incremental. See `breadcrumbs drift`"
        )
        return ModelComparison(name, "unknown", note=note)
    return found


def _differs_in_last_digits(name: str, a: ComparedSide, b: ComparedSide, with_routes: bool) -> bool:
    one, other = a.models[name], b.models[name]
    names, columns = comparable(one) if with_routes else (quote_all(c.name for c in one.columns), list(one.columns))
    before, after = (f"select {names} from {record.relation}" for record in (one, other))
    return differ_in_last_digits(a.warehouse, before, after, columns)
