"""Compares two schemas, targets or runs, model by model: their snapshots, steps and rows."""

from dataclasses import dataclass, field, replace

from breadcrumbs.audit import rows
from breadcrumbs.audit.columns import ColumnDifference, Totals, aligned, column_differences, masked_totals
from breadcrumbs.audit.rows import RowDifference
from breadcrumbs.audit.sides import ComparedSide, open_sides
from breadcrumbs.errors import BreadcrumbsError, EngineError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.compare.diff_rows import comparable
from breadcrumbs.runs.compare.row_keys import row_key
from breadcrumbs.runs.staleness import standing
from breadcrumbs.sql.capsule import stored_routes_sql
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.util.results import Result, Rows

AGREE = ("same", "other snapshots, same rows", "other steps, same rows")
LAST_DIGITS = "same but for last digits"  # of floating-point numbers; only `run --verify` tells that apart


@dataclass(frozen=True)
class ModelComparison:
    """How one model differs between two sides. A field of None is not known."""

    name: str
    verdict: str  # one of AGREE; or different, unknown, or `only in A` or `only in B`
    same_snapshots: bool | None = None
    same_steps: bool | None = None
    same_rows: bool | None = None
    snapshots: dict[str, list[str]] = field(default_factory=dict)  # only_in_a, only_in_b
    steps: dict[str, list[str]] = field(default_factory=dict)
    layout: dict[str, list[str]] = field(default_factory=dict)  # the columns, with their types
    rows: RowDifference | None = None
    note: str = ""
    columns: Rows[ColumnDifference] = field(default_factory=Rows)  # where both sides still have their rows


@dataclass(frozen=True)
class Comparison(Result):
    """How two sides differ, model by model."""

    a: str
    b: str
    same: bool  # every model is shown to have the same rows
    models: Rows[ModelComparison]
    warnings: list[str] = field(default_factory=list)  # where a side's tables are behind its code or its data


def compare(project: ParsedProject, a: str, b: str, *, show_pii: bool = False) -> Comparison:
    with open_sides(project, a, b) as (first, second):
        partial = [side.models.keys() for side in (first, second) if not side.whole]
        names = partial[0] if len(partial) == 1 else {**first.models, **second.models}
        models = [compare_model(name, first, second, show_pii=show_pii) for name in names]
        warnings = [warning for side in (first, second) for warning in _behind(side)]
    if not models:
        raise BreadcrumbsError(f"Neither {a} nor {b} has a model to compare. Run `breadcrumbs run` first.")
    return Comparison(a, b, all(model.verdict in AGREE for model in models), Rows(models), warnings)


def _behind(side: ComparedSide) -> list[str]:
    """Warns of a side's edited or stale models, since tables built before an edit prove nothing about it."""
    if side.name not in ("current", side.project.target):
        return []
    found = standing(side.project, side.warehouse, scan=False)
    return [
        f"In {side.name}, {what}: {', '.join(names)}. `breadcrumbs run` brings that up to date."
        for what, names in (("edited since they were built", found.edited), ("stale", found.stale))
        if names
    ]


def compare_model(
    name: str, a: ComparedSide, b: ComparedSide, *, with_routes: bool = False, show_pii: bool = False
) -> ModelComparison:
    if name not in a.models or name not in b.models:
        return ModelComparison(name, f"only in {'A' if name in a.models else 'B'}", same_rows=False)
    one, other = a.models[name], b.models[name]
    snapshots = _either(set(a.builds.tags(one)), set(b.builds.tags(other)))
    paths = _paths(a, one), _paths(b, other)
    steps = _either(*({op for path in found or () for op in path} for found in paths)) if all(paths) else {}
    # The same code may list a way that no row takes, or not, as its inputs were built.
    same_steps = not steps and (paths[0] == paths[1] or one.code_hash == other.code_hash) if all(paths) else None
    same_engine = a.warehouse.dialect == b.warehouse.dialect
    described = (
        {f"{c.name.lower()} {c.type}" if same_engine else c.name.lower() for c in r.columns} for r in (one, other)
    )
    layout, columns = _either(*described), []
    masks = [(side.mask(is_on=not show_pii), side.models[name]) for side in (a, b)]
    try:
        found, note = _rows(name, a, b, with_routes)
        columns = _columns(name, a, b, found) if found is not None and name not in a.gone | b.gone else []
    except EngineError as error:
        found, note = None, f"the rows could not be compared: {masks[0][0].error(error)}"
    same_rows = False if layout else None if found is None else not found
    if not same_rows:
        verdict = "unknown" if same_rows is None else "different"
    else:
        verdict = AGREE[1] if snapshots else AGREE[2] if same_steps is False else AGREE[0]
    for side, (mask, record) in zip(("only_in_a", "only_in_b"), masks, strict=True):
        if steps:
            steps[side] = list(map(mask.constants(record).in_step, steps[side]))
        if steps or layout:
            steps, layout = mask.without_names((steps, layout))
        columns = mask.without_names(masked_totals(columns, mask.columns(record))) if columns else []
        if found:
            keys = [mask.row(key, mask.columns(record)) for key in found.keys]
            found = mask.without_names(replace(found, keys=keys))
    sameness, listed = (not snapshots, same_steps, same_rows), Rows(columns, ColumnDifference)
    return ModelComparison(name, verdict, *sameness, snapshots, steps, layout, found, note, listed)


def _columns(name: str, a: ComparedSide, b: ComparedSide, found: RowDifference) -> list[ColumnDifference]:
    one, other = a.models[name], b.models[name]
    before = Totals.of(a.warehouse, one)
    after = before if not found and one.columns == other.columns else Totals.of(b.warehouse, other)
    is_paired = found.counted_all and (found.is_keyed or not found)
    return column_differences(before, after, found.values if is_paired else None, came_or_went=found.came_or_went)


def _either(a: set[str], b: set[str]) -> dict[str, list[str]]:
    return {} if a == b else {"only_in_a": sorted(a - b), "only_in_b": sorted(b - a)}


def _paths(side: ComparedSide, record: Record) -> set[tuple[str, ...]] | None:
    """Gives the routes that a model's rows took through its steps, or None if they are not known."""
    listed = None if record.routes is None else {route.ops for route in record.routes}
    # A patch adds its rows' routes to the table's list, and takes none away.
    if record.capsule and record.name not in side.gone and (listed is None or (len(listed) > 1 and not record.is_view)):
        stored = side.warehouse.query(stored_routes_sql(record.relation, record.capsule))
        return {tuple(row["ops"]) for row in stored} or listed
    return listed


def _rows(name: str, a: ComparedSide, b: ComparedSide, with_routes: bool) -> tuple[RowDifference | None, str]:
    one, other = a.models[name], b.models[name]
    if not (one.finished and other.finished):
        return None, "its last build did not finish"
    if name in a.gone | b.gone:
        return _from_the_ledger(a, one, b, other)
    theirs = {column.name.lower(): column for column in other.columns}
    shared = [column for column in one.columns if column.name.lower() in theirs]
    if not shared:
        return None, "they have no column in common"
    node = a.project.manifest.built_named(name)
    query = a.builds.query(one) if node and one.sql else None
    key = row_key(a.project.manifest, node, one.but(columns=tuple(shared)), query) if node else ()
    if a.warehouse is not b.warehouse:
        alike = [theirs[column.name.lower()] for column in shared]
        hashed = rows.HashedRows(a.warehouse, one.relation, shared, key)
        return rows.across_engines(hashed, rows.HashedRows(b.warehouse, other.relation, alike, key)), ""
    before, after, columns = aligned(one, other)
    if with_routes:
        names, columns = comparable(one)
        before, after = (f"select {names} from {record.relation}" for record in (one, other))
    return rows.in_one_engine(a.warehouse, before, after, columns, key), ""


def _from_the_ledger(a: ComparedSide, one: Record, b: ComparedSide, other: Record) -> tuple[RowDifference | None, str]:
    """Compares two builds by the counts that the ledger has, where a later run has replaced the rows."""
    note = "the earlier rows are no longer stored"
    if a.warehouse is b.warehouse and one.key == other.key:
        if one.generation == other.generation and (not one.is_view or a.builds.basis(one) == b.builds.basis(other)):
            return RowDifference(0, 0, 0), ""
        for earlier, later in ((one, other), (other, one)):
            counts = later.rows_removed, later.rows_added, later.rows_changed
            if later.previous == earlier.generation and later.action != "skipped" and None not in counts:
                went, came, changed = (count or 0 for count in counts)
                first, second = (went, came) if earlier is one else (came, went)
                found = RowDifference(first, second, changed, list(later.changed_columns or ()))
                # With a key, which `changed` implies, a row that only went another route neither came nor went.
                values_differ = found.columns or came != went or (changed and came)
                if found and not values_differ and _has_several_routes(one, other):
                    return None, f"{note}; {changed + came:,} have other values, or only went another route"
                return found, f"{note}; the counts are the ledger's, and take in rows that only went another route"
    return None, note


def _has_several_routes(one: Record, other: Record) -> bool:
    if one.routes is None or other.routes is None:
        return bool(one.capsule)
    return len({route.ops for route in (*one.routes, *other.routes)}) > 1
