"""Creates the dual SCD2 and quarantine views, which show the append-only tables as users expect to see them."""

from breadcrumbs.sql.text import Relation, literal, quote
from breadcrumbs.state.history.store import OPEN, Store
from breadcrumbs.state.ledger.journal import commits, deliveries_view


def create_views(store: Store) -> None:
    create_scd2_view(store)
    store.warehouse.replace_view(store.contract.quarantine, _quarantine(store))


def create_scd2_view(store: Store) -> None:
    store.warehouse.replace_view(store.contract.scd2, _scd2(store))


def row_count(store: Store, view: Relation) -> int:
    """Counts the rows of the SCD2 or the quarantine view, without the joins to the ledger that most of its time is."""
    position = store.journal.position
    rows = store.read("rejects", position)
    if view == store.contract.scd2:
        # Instants rise with positions, so one can stand for the other.
        versions = f"select sk, valid_from, pos as known_at from {store.read('versions', position)} as t where live"
        ends = f"select *, pos as known_at from {store.read('ends', position)} as t"
        rows = f"({_spans(versions, ends)})"
    return store.warehouse.value(f"select count(*) from {rows} as r")


def _spans(versions: str, ends: str) -> str:
    """Gives SQL for when each version was true and known. It is open until its first end, and each until the next."""
    in_order = "over (partition by sk order by pos)"
    stages = (
        f"select * from (select *, lead(known_at) {in_order} as known_to, row_number() {in_order} as nth "
        f"from ({ends}) as e) as e cross join (values (true), (false)) as sides (has_ended) where has_ended or nth = 1"
    )
    return (
        f"select v.*, case when has_ended then e.valid_to else {OPEN} end as valid_to, "
        "case when has_ended then e.known_at else v.known_at end as known_from, "
        "case when has_ended then e.known_to else e.known_at end as known_to "
        f"from ({versions}) as v left join ({stages}) as e on e.sk = v.sk "
        "where case when e.sk is null then true when has_ended then e.valid_to > v.valid_from "
        "else e.known_at > v.known_at end"
    )


def _scd2(store: Store) -> str:
    contract, committed = store.contract, commits(store.warehouse)
    ends = f'select sk, pos, valid_to, known_at from {store.table("ends")} join {committed} on "position" = pos'
    versions = (
        f"select sk, pos, valid_from, snapshot, file, line, upstream, known_at, {store.values()} "
        f'from {store.table("versions")} join {committed} on "position" = pos where live'
    )
    spans = _spans(versions, ends)
    own = {
        name: f"r.{name}" for name in ("valid_from", "valid_to", "known_from", "known_to", "snapshot", "file", "line")
    }
    own["valid_to"] = f"nullif(r.valid_to, {OPEN})"
    columns = {
        contract.sk: "r.sk",
        **{field.name: f"r.{field.slot}" for field in contract.columns},
        **{contract.own(name): sql for name, sql in own.items()},
    }
    return _with_lineage(store, columns, spans)


def _quarantine(store: Store) -> str:
    rows = f'select * from {store.table("rejects")} where pos in (select "position" from {commits(store.warehouse)})'
    return _with_lineage(store, {name: f"r.{name}" for name in ("snapshot", "file", "line", "reasons", "record")}, rows)


def _with_lineage(store: Store, columns: dict[str, str], rows: str) -> str:
    contract, lineage, source = store.contract, store.contract.terms.lineage, f"({rows}) as r"
    if lineage:
        source += f" left join {deliveries_view(store.warehouse)} as d on d.tag = r.snapshot"
        values = {
            "source_path": "r.file" if contract.terms.from_table else f"{literal(contract.dataset + '/')} || r.file",
            "loaded_at": "d.loaded_at",
            "run_id": "d.run_id" if lineage.run_id == "pipeline" else "d.step_id",
            "domain": f"cast({literal(lineage.domain)} as varchar)",
            "system": f"cast({literal(lineage.system)} as varchar)",
        }
        for index, (field, sql) in enumerate(values.items(), 1):
            if name := contract.lineage_columns.get(field):
                columns[contract.own(name)] = sql
                if lineage.upstream_prefix:
                    columns[contract.own(lineage.upstream_prefix + name)] = f"r.upstream[{index}]"
    return f"select {', '.join(f'{sql} as {quote(name)}' for name, sql in columns.items())} from {source}"
