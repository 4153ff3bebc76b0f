"""A whole `breadcrumbs run` over a tracked table, against plain `dbt build` of the same project without us.

`python -m benchmarks.tracking [duckdb|postgres|delta|memory] [ROWS]`

The project is a view, a join as large as the source, two aggregates and four tests. Each day 0.3% of the rows are
updated, 0.1% deleted and 0.1% inserted, all over the table. `run --verify` follows.
"""

import resource
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import yaml

from benchmarks.measure import MIB, Cost, cost_of, report, seconds, stored_bytes
from benchmarks.scoped import BIN
from breadcrumbs.engines import Native, Warehouse
from breadcrumbs.project import Project
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.history.capture import Capturer, Tracked
from breadcrumbs.state.history.capture_store import KINDS, stem_of

ROWS = {"duckdb": 10_000_000, "postgres": 2_000_000, "delta": 2_000_000, "memory": 100_000_000}
TARGETS = {"with a cursor": 0.5, "with no cursor": 0.8, "nothing changed": 0.2}  # on DuckDB
DAYS, ROUNDS, MEMORY_LIMIT = 30, 2, "4GB"
CUSTOMERS = 100_000
TABLE = "{{ config(materialized='table') }}\n"
MODELS = {
    "stg_lines": "select * from {{ source('raw', 'lines') }} where status <> 'void'",
    "sales": TABLE + "select l.id, l.customer_id, c.region, l.sold_on, l.sku, l.quantity * l.price as amount "
    "from {{ ref('stg_lines') }} as l join {{ source('raw', 'customers') }} as c on c.id = l.customer_id",
    "by_customer": TABLE + "select customer_id, sum(amount) as amount from {{ ref('sales') }} group by customer_id",
    "by_day": TABLE + "select sold_on, region, sum(amount) as amount from {{ ref('sales') }} group by sold_on, region",
}


def numbers(warehouse: Warehouse, first: int, count: int) -> str:
    last = first + count - 1
    named = {"postgres": f"generate_series({first}::bigint, {last})"}
    return f"{named.get(warehouse.dialect, f'range({first}, {last + 1})')} as t (i)"


def lines(warehouse: Warehouse, first: int, count: int, day: int) -> str:
    """Gives native SQL for rows whose values are scattered, so that they compress as real ones do."""
    mixed = "((i * 48271 % 2147483647) * 16807 % 2147483647)"
    items = warehouse.translate(
        f"select i as id, cast({mixed} % {CUSTOMERS} as integer) as customer_id, "
        f"date '2024-01-01' + cast({mixed} % 731 as integer) as sold_on, "
        f"'sku-' || cast({mixed} % 4999 as varchar) as sku, "
        f"cast(1 + {mixed} % 9 as integer) as quantity, cast({mixed} % 99991 * 0.01 as decimal(10, 2)) as price, "
        f"case when {mixed} % 53 = 0 then 'void' else 'paid' end as status, {day} as synced"
    )
    return f"{items} from {numbers(warehouse, first, count)}"


def sync(warehouse: Warehouse, table: Relation, rows: int, day: int) -> None:
    """Updates 0.3% of the rows, deletes 0.1% and inserts 0.1%, all over the table."""
    warehouse.execute(
        f"update {table} set quantity = quantity + 1, synced = {day} "
        f"where id % 1000 in ({day}, {day + 100}, {day + 200})"
    )
    warehouse.execute(f"delete from {table} where id % 1000 = {day + 300}")
    warehouse.run(
        f"insert into {warehouse.name(table)} {lines(warehouse, rows + day * rows // 1000, rows // 1000, day)}"
    )


def write_project(folder: Path, target: dict[str, Any], rows: int, *, ours: bool) -> Relation:
    """Gives the table that the loader writes to. Each side has its own schemas, since both may share a server."""
    key, raw = [{"name": "id", "data_tests": ["unique", "not_null"]}], f"raw_{folder.name}"
    tables = [
        {"name": "lines", "config": {"meta": {"breadcrumbs": {"track": {"key": ["id"]}}}}},
        {"name": "customers", "columns": key},
    ]
    files = {
        "dbt_project.yml": {
            "name": "shop",
            "profile": "shop",
            "models": {"+file_format": "delta"} if target["type"] == "spark" else {},
        },
        "profiles.yml": {"shop": {"target": "on", "outputs": {"on": {**target, "schema": folder.name, "threads": 2}}}},
        "models/all.yml": {
            "sources": [{"name": "raw", "schema": raw, "tables": tables}],
            "models": [{"name": "sales", "columns": key}],
        },
    }
    (folder / "models").mkdir(parents=True)
    for name, text in (
        {name: yaml.safe_dump(data) for name, data in files.items()}
        | {f"models/{n}.sql": sql for n, sql in MODELS.items()}
    ).items():
        (folder / name).write_text(text)
    if ours:
        cost_of([BIN / "breadcrumbs", "init"], folder)
    with Project(folder).warehouse() as warehouse:
        warehouse.create_schema(table := Relation(raw, "lines"))
        warehouse.replace_table(table, Native(lines(warehouse, 0, rows, 0)))
        customers = f"select cast(i as integer) as id, i % 12 as region from {numbers(warehouse, 0, CUSTOMERS)}"
        warehouse.replace_table(Relation(raw, "customers"), Native(customers))
        if target["type"] == "spark":
            warehouse.run(f"alter table {table.label} set tblproperties (delta.enableChangeDataFeed = true)")
    return table


def whole_runs(folder: Path, target: dict[str, Any], rows: int) -> None:
    commands: dict[Path, list[str | Path]] = {
        folder / "ours": [BIN / "breadcrumbs", "run"],
        folder / "plain": [BIN / "dbt", "build"],
    }
    tables = {side: write_project(side, target, rows, ours=side.name == "ours") for side in commands}
    days = iter(range(1, DAYS))

    def both(*, changed: bool) -> list[Cost]:
        day = next(days)
        for side in commands if changed else ():
            with Project(side).warehouse() as warehouse:
                sync(warehouse, tables[side], rows, day)
                if target["type"] == "postgres":  # what the server would get round to between two runs
                    warehouse.run("vacuum analyze")
        return [cost_of(command, side) for side, command in commands.items()]

    ours, plain = both(changed=False)
    report(f"{rows:,} rows, the first run", ours.seconds, plain.seconds)
    for kind in ("with no cursor", "nothing changed", "with a cursor"):
        if kind == "with a cursor":
            declared = folder / "ours" / "models" / "all.yml"
            declared.write_text(declared.read_text().replace("track:\n", "track:\n            cursor: synced\n"))
            both(changed=True)  # dbt parses the edit
        ours, plain = (
            min(side) for side in zip(*(both(changed=kind != "nothing changed") for _ in range(ROUNDS)), strict=True)
        )
        report(
            f"{rows:,} rows, {kind}",
            ours.seconds,
            plain.seconds,
            at_most=TARGETS[kind] if target["type"] == "duckdb" else None,
        )
        print(f"  peak memory: {ours.peak / MIB:,.0f} MiB / {plain.peak / MIB:,.0f} MiB")
    cost_of([*commands[folder / "ours"], "--verify"], folder / "ours")


def capture_days(folder: Path, target: dict[str, Any], rows: int, days: int) -> Relation:
    """Captures a table on each of some days, with no models. Gives the name that its history's tables start with."""
    table = write_project(folder, target, rows, ours=True)
    for day in range(days + 1):
        with Project(folder).warehouse() as warehouse:
            if day:
                sync(warehouse, table, rows, day)
            tracked = Tracked("days.lines", table, warehouse.describe(table), ["id"])
            took = seconds(Capturer(warehouse, tracked, "benchmark").look)
            stem = stem_of(warehouse, tracked.name)
        if day in (0, days):
            print(f"  the capture of day {day} took {took:.1f} s")
    return stem


def history_bytes(folder: Path, target: dict[str, Any], rows: int) -> None:
    stem = capture_days(folder, target, rows, DAYS)
    history, copy = [stem.suffixed(f"__{kind}").label for kind in KINDS], Relation(stem.schema, "plain_copy")
    with Project(folder).warehouse() as warehouse:
        warehouse.replace_table(copy, Native(f"select * from raw_{folder.name}.lines"))
        if target["type"] == "postgres":
            sizes = [
                sum(warehouse.value(f"select pg_total_relation_size('{one}')") for one in some)
                for some in (history, [copy.label])
            ]
    if target["type"] == "duckdb":
        with duckdb.connect(folder / target["path"]) as engine:
            sizes = [stored_bytes(engine, some) for some in (history, [copy.label])]
    report(
        f"bytes of history after {DAYS} days / one plain copy",
        sizes[0] / MIB,
        sizes[1] / MIB,
        at_most=1.4 if target["type"] == "duckdb" else None,
        unit="MiB",
    )


@contextmanager
def engine(name: str, folder: Path) -> Iterator[dict[str, Any]]:
    if name == "postgres":
        from benchmarks.postgres import SETTINGS
        from benchmarks.postgres_server import postgres_server

        with postgres_server(SETTINGS) as server:
            yield server.new_database()
    elif name == "delta":
        from benchmarks.spark import delta_server

        with delta_server(folder) as target:
            yield target
    else:
        yield {"type": "duckdb", "path": "warehouse.duckdb", "settings": {"memory_limit": MEMORY_LIMIT}}


def main(name: str, rows: int) -> None:
    with tempfile.TemporaryDirectory() as temporary, engine(name, Path(temporary)) as target:
        if name == "memory":
            capture_days(Path(temporary, "large"), target, rows, 1)
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"{rows:,} rows under a limit of {MEMORY_LIMIT}: the process's peak memory was {peak:,.0f} MiB")
            return
        whole_runs(Path(temporary), target, rows)
        if name != "delta":  # where so many captures would take an hour
            history_bytes(Path(temporary, "days"), target, rows)


if __name__ == "__main__":
    chosen = sys.argv[1] if sys.argv[1:] else "duckdb"
    main(chosen, int(sys.argv[2]) if sys.argv[2:] else ROWS[chosen])
