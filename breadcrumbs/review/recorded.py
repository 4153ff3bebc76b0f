"""Builds a model of the code last built, of which there is only the ledger's record."""

from collections.abc import Mapping

from breadcrumbs.engines import Native
from breadcrumbs.errors import EngineError
from breadcrumbs.runs.nodes.prepare import described
from breadcrumbs.runs.session import Session
from breadcrumbs.sql.steps import plain_sql
from breadcrumbs.sql.steps.replace_tables import replace_tables
from breadcrumbs.sql.text import Relation, quote
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.code import HEADER
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.util.secrets import variables_in


def build_recorded(session: Session, ledger: Builds, last: Record, inputs: Mapping[str, Record | None]) -> Record | str:
    """Runs the recorded SQL on the side's inputs, without capsules. Gives the new record, or else why it cannot."""
    if why := _why_not(session, last, inputs):
        return why
    warehouse, reads = session.warehouse, {name: record for name, record in inputs.items() if record}

    def moved(relation: Relation) -> Relation | None:
        return reads[found.name].relation if (found := ledger.get(relation)) and found.name in reads else None

    record = last.but(
        relation=Relation(session.request.schema or "", last.name, session.manifest.catalog),
        materialized="table",
        action="rebuilt",
        run_id=session.run.run_id,
        sql=replace_tables(last.afresh.sql or "", warehouse.dialect, moved),
        refresh_sql=None,
        inputs=tuple(read.key for read in reads.values()),
        capsule=None,
        hidden=(),
        shared=False,
        history="",
    )
    try:
        warehouse.replace_table(record.relation, Native(f"(\n{plain_sql(session.builds.query(record))}\n)"))
        made = described(session, record).columns
        # A contract gives the table other types than its query has.
        if made != last.columns and last.materialized == "table":
            casts = ", ".join(f"cast({quote(c.name)} as {c.type}) as {quote(c.name)}" for c in last.columns)
            rows = warehouse.scratch(f"select {casts} from {record.relation}", lasting=True)
            warehouse.replace_table(record.relation, f"select * from {rows}")
    except EngineError:
        return "its recorded SQL fails on this data"
    return session.builds.add(session.verified(described(session, record)))


def _why_not(session: Session, last: Record, inputs: Mapping[str, Record | None]) -> str | None:
    sql = last.refresh_sql if last.materialized == "incremental" else last.sql
    if not sql or last.materialized not in ("table", "view", "incremental"):
        return "no query on record gives its rows"
    # A record of an earlier format has no mark of a header, so the working tree's counts too.
    has_header = any(node.name == last.name and node.config.get("sql_header") for node in session.manifest.built)
    if last.code.keys() & {"hooks", "materialization", HEADER} or last.side_inputs or has_header:
        return "it ran more than its query"
    if variables_in(sql):
        return "its query held a value from the environment, which is another now"
    if last.code.get("cut", str(session.run.cut)) != str(session.run.cut):
        return "its query is of another cut"
    return None if all(inputs.values()) else "one of its inputs is gone"
