"""Carries out a table's plan, once history no longer has the subject."""

from collections.abc import Sequence

from breadcrumbs.engines import Native, Warehouse
from breadcrumbs.erasure.kept_rows import Removal
from breadcrumbs.erasure.plan import TablePlan, earlier_rows, failure
from breadcrumbs.erasure.recompute import Recomputer, scratch_schema
from breadcrumbs.erasure.target import Target
from breadcrumbs.errors import BreadcrumbsError, EngineError
from breadcrumbs.sql.text import Relation, quote
from breadcrumbs.state.catalog.checksums import as_common_texts, hash_sql
from breadcrumbs.state.ledger.builds import Record


def rows_without_subject(
    recomputer: Recomputer, record: Record, plan: TablePlan, target: Target
) -> tuple[Relation | None, str]:
    """Stores a table's new rows in a scratch table. Returns that, if any, and why the subject may still be in them."""
    warehouse = recomputer.warehouse
    if plan.method == "leave":
        return None, plan.reason
    try:
        if plan.method == "key":
            query, doubt = target.rows_left(warehouse, record.relation), ""
        elif plan.method == "recompute":
            query, doubt = _with_kept_columns(warehouse, record, plan, recomputer.compute(record, plan.options)), ""
        else:
            query, doubt = _subtracted(warehouse, record, plan, recomputer.compute(record, plan.options))
        return _stored(warehouse, query), doubt
    except BreadcrumbsError as error:
        return None, failure(error)


def cleared_copy(warehouse: Warehouse, record: Record, removal: Removal) -> tuple[Relation | None, str]:
    """Does what `rows_without_subject` does, for the copy of a model that keeps rows of earlier runs."""
    try:
        rows = _stored(warehouse, f"select * from {record.relation}")
        removal.apply(warehouse, rows)
    except EngineError:
        return None, "its rows cannot be changed"
    return rows, removal.doubt and f"it {removal.doubt}"


def _stored(warehouse: Warehouse, query: str) -> Relation:
    result = Relation(scratch_schema(warehouse), "breadcrumbs_result")
    warehouse.create_schema(result)
    warehouse.replace_table(result, query)
    return result


def _with_kept_columns(warehouse: Warehouse, record: Record, plan: TablePlan, computed: Relation) -> str:
    if not plan.kept:
        return f"select * from {computed}"
    names = (column.name for column in warehouse.describe(record.relation))
    items = ", ".join(f"{'stored' if name in plan.kept else 'computed'}.{quote(name)}" for name in names)
    stored = f"(select * from {record.relation} limit 1) as stored"
    return f"select {items} from {computed} as computed left join {stored} on true"


def _subtracted(warehouse: Warehouse, record: Record, plan: TablePlan, after: Relation) -> tuple[str, str]:
    """Gives a query for the stored rows less those that only the subject brought, and any doubt about it."""
    before, stored = earlier_rows(warehouse, record), warehouse.name(record.relation)

    def row_hash(relation: Relation, names: Sequence[str]) -> str:
        columns = {column.name: column for column in warehouse.describe(relation)}
        if not columns.keys() >= set(names):
            raise BreadcrumbsError("its SQL gives other columns without the subject")
        return hash_sql(warehouse, as_common_texts(warehouse, [columns[name] for name in names]))

    def hashes(relation: Relation, names: Sequence[str]) -> str:
        return f"select {row_hash(relation, names)} as h from {warehouse.name(relation)}"

    def count(query: str) -> int:
        return warehouse.value(Native(f"select count(*) from ({query}) as counted"))

    if count(f"{hashes(after, plan.steady)} except all {hashes(before, plan.steady)}"):
        doubt = "it cannot be reproduced, and the subject's absence would change other rows"
        return f"select * from {record.relation}", doubt
    old, new = hashes(before, plan.matching), hashes(after, plan.matching)
    gone, lost = f"{old} except {new}", count(f"{old} except all {new}")
    query = Native(f"select * from {stored} where {row_hash(record.relation, plan.matching)} not in ({gone})")
    if count(f"select 1 as one from {stored}") - count(query) != lost:
        return query, "it cannot be reproduced, and not every row of the subject's could be told from the others"
    if plan.reason:
        return query, f"the rows that were the subject's alone are deleted, but {plan.reason}"
    if plan.doubtful:
        return query, f"the subject's rows are deleted, but {', '.join(plan.doubtful)} could not be computed again"
    return query, ""
