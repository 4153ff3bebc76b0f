"""Creates the dual SCD2 and quarantine views, which show the append-only tables as users expect to see them."""

from breadcrumbs.history.store import OPEN, Store
from breadcrumbs.ledger.journal import commits, deliveries_view
from breadcrumbs.sqltext import literal, quote


def create_views(store: Store) -> None:
    warehouse = store.warehouse
    warehouse.replace_view(store.contract.scd2, warehouse.translate(_scd2(store)))
    warehouse.replace_view(store.contract.quarantine, warehouse.translate(_quarantine(store)))


def _scd2(store: Store) -> str:
    contract, committed = store.contract, commits(store.warehouse)
    ends = f'select sk, pos, valid_to, known_at from {store.table("ends")} join {committed} on "position" = pos'
    versions = (
        f"select sk, pos, valid_from, snapshot, file, line, upstream, known_at, {store.values()} "
        f'from {store.table("versions")} join {committed} on "position" = pos where live'
    )
    # A version is open until its first end, which may have come with it. Each end holds until the next.
    spans = (
        f"select v.*, {OPEN} as valid_to, v.known_at as known_from, e.known_at as known_to from ({versions}) as v "
        f"left join (select sk, min(known_at) as known_at from ({ends}) as e group by sk) as e on e.sk = v.sk "
        "where e.known_at is null or e.known_at > v.known_at "
        f"union all select v.*, e.valid_to, e.known_at, e.known_to from ({versions}) as v "
        f"join (select *, lead(known_at) over (partition by sk order by pos) as known_to from ({ends}) as e) as e "
        "on e.sk = v.sk where e.valid_to > v.valid_from"
    )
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
