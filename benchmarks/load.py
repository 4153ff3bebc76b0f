"""Loading on DuckDB, against the bare statements that it replaces: `python -m benchmarks.load [ROWS...]`."""

import datetime as dt
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import yaml

from benchmarks.measure import MIB, best_of, report, seconds, stored_bytes
from breadcrumbs import deliveries
from breadcrumbs.conformance.sandbox import Sandbox, day
from breadcrumbs.project import Project
from breadcrumbs.sql.capsule import Build
from breadcrumbs.state import history
from breadcrumbs.state.history.store import TABLES

COLUMNS = {
    "id": "bigint",
    "name": "string",
    "email": "string",
    "since": "date",
    "amount": "decimal(12,2)",
    "land": "string",
}
BUILD = Build("bench", "bench", "1", dt.datetime(2025, 1, 1))
MEMORY = "2GB"
CHANGED = " or ".join(f"s.{name} is distinct from n.{name}" for name in list(COLUMNS)[1:])
HASHED = "md5(coalesce(cast(id as varchar), '') || '|' || coalesce(cast(now()::timestamp as varchar), ''))"
STAMPS = f"{HASHED} as dbt_scd_id, now()::timestamp as dbt_updated_at, now()::timestamp as dbt_valid_from"
# What dbt-duckdb runs for a snapshot with the check strategy and hard deletes, less its Jinja.
DBT_SNAPSHOT = f"""
create temp table staged as
with snapshotted as (select * from snap where dbt_valid_to is null), fresh as (select *, {STAMPS} from incoming)
select 'insert' as kind, n.*, null::timestamp as dbt_valid_to
  from fresh as n left join snapshotted as s on s.id = n.id where s.id is null or {CHANGED}
union all select 'update', n.* replace (s.dbt_scd_id as dbt_scd_id), now()::timestamp
  from fresh as n join snapshotted as s on s.id = n.id where {CHANGED}
union all select 'delete', n.* replace (s.dbt_scd_id as dbt_scd_id), now()::timestamp
  from snapshotted as s left join fresh as n on s.id = n.id where n.id is null;
update snap set dbt_valid_to = staged.dbt_valid_to from staged
  where staged.dbt_scd_id = snap.dbt_scd_id and snap.dbt_valid_to is null and kind in ('update', 'delete');
insert into snap select * exclude (kind) from staged where kind = 'insert';
"""


def write_csv(path: Path, rows: int, release: int) -> Path:
    """Each release changes the amounts of another 1% of the rows."""
    duckdb.execute(
        f"""copy (select i as id, 'name ' || hash(i) % 1000000 as name, 'user' || i || '@example.com' as email,
        date '2015-01-01' + (hash(i, 1) % 3650)::int as since,
        (hash(i, 2) % 1000000 / 100 + ({release} + i % 100) // 100)::decimal(12,2) as amount,
        'C' || hash(i, 3) % 200 as land from range({rows}) as t (i)) to '{path}'"""
    )
    return path


def new_project(folder: Path, connection: dict[str, Any] | None = None) -> Project:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    target = connection or {"type": "duckdb", "path": "warehouse.duckdb", "settings": {"memory_limit": MEMORY}}
    (folder / "dbt_project.yml").write_text("profile: bench")
    (folder / "profiles.yml").write_text(yaml.safe_dump({"bench": {"outputs": {"default": target}}}))
    return Project(folder)


def timed_load(project: Project, number: int, file: Path, table: str = "item") -> float:
    """From a file in landing to SCD2 and PIT: hashing, the kept copy, validation, and closing the warehouse."""
    with project.warehouse() as warehouse:
        Sandbox(project, warehouse, table=table).declare(COLUMNS).deliver(number, file)

    def load() -> None:
        with project.warehouse() as warehouse:
            box = Sandbox(project, warehouse, table=table).declare(COLUMNS)
            [done] = box.load_pending()
            assert done.status == "loaded" and done.good == done.source > 0, done.reason
            history.pin(warehouse, box.contract, day(number), done.position, BUILD)

    return seconds(load)


def timed_sql(database: Path, sql: str) -> float:
    def run() -> None:
        with duckdb.connect(database, config={"memory_limit": MEMORY}) as connection:
            connection.execute(sql)

    return seconds(run)


def first_and_second(folder: Path, rows: int) -> float:
    first, second = (write_csv(folder / f"{release}.csv", rows, release) for release in (0, 1))
    rounds = []
    for _ in range(3):
        project, bare = new_project(folder / "project"), folder / "project" / "bare.duckdb"
        times = [timed_load(project, 1, first), timed_sql(bare, f"create table incoming as from read_csv('{first}')")]
        timed_sql(bare, f"create table snap as select *, {STAMPS}, null::timestamp as dbt_valid_to from incoming")
        baseline = f"create or replace table incoming as from read_csv('{second}'); {DBT_SNAPSHOT}"
        rounds.append([*times, timed_load(project, 2, second), timed_sql(bare, baseline)])
    best = [min(times) for times in zip(*rounds, strict=True)]
    report(f"{rows:,} rows, first load / read_csv", best[0], best[1], at_most=2)
    report(f"{rows:,} rows, 1% changed / read_csv and dbt snapshot", best[2], best[3], at_most=1)
    reading(project, rows)
    return best[0]


def reading(project: Project, rows: int) -> None:
    with project.warehouse() as warehouse:
        contract = Sandbox(project, warehouse).declare(COLUMNS).contract
        warehouse.execute(f"create table plain as select {', '.join(COLUMNS)} from src.item")

        def scan(table: str) -> Callable[[], object]:
            return lambda: warehouse.query(f"select land, sum(amount), max(email), max(since) from {table} group by 1")

        view, table = best_of(3, scan("src.item"), scan("plain"))
        report(f"{rows:,} rows, an aggregate over the source view / over a table", view, table)
        for check in (deliveries.check_counts, deliveries.check_history, deliveries.check_pit):
            report(
                f"{rows:,} rows, {check.__name__} / that aggregate",
                seconds(partial(check, warehouse, contract)),
                table,
            )


def deliver_series(project: Project, rows: int, count: int) -> Project:
    for number in range(1, count + 1):
        timed_load(project, number, write_csv(project.dir / "next.csv", rows, number))
    return project


def report_bytes(sizes: Mapping[str, int]) -> None:
    """`sizes` are by the kind of table."""
    total, versions = sum(sizes.values()) / MIB, sizes["versions"] / MIB
    report("bytes of history after 200 deliveries / of its versions", total, versions, at_most=3, unit="MiB")


def long_history(folder: Path, rows: int) -> None:
    """Two datasets take turns at the end, one on its first deliveries and one on its last."""
    old, young = deliver_series(new_project(folder / "old"), rows, 195), new_project(folder / "young")
    timed_load(young, 1, write_csv(folder / "next.csv", rows, 195))
    pairs = []
    for number in range(196, 201):
        file = write_csv(folder / "next.csv", rows, number)
        pairs.append((timed_load(old, number, file), timed_load(young, number, file)))
    late, early = (statistics.median(times) for times in zip(*pairs, strict=True))
    report(f"{rows:,} rows, deliveries 196-200 / 2-6", late, early, at_most=1.5)
    sent, kept = (
        sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / MIB
        for folder in (old.landing, old.dir / old.settings.kept)
    )
    report("bytes of the kept copies / of the files as sent", kept, sent, at_most=0.5, unit="MiB")
    with duckdb.connect(old.dir / "warehouse.duckdb") as engine:
        report_bytes({kind: stored_bytes(engine, [f"src.item__{kind}"]) for kind in TABLES})


def main(sizes: list[int]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        firsts = [first_and_second(Path(scratch), rows) for rows in sizes]
        if len(sizes) > 1:
            growth = sizes[-1] / sizes[0]
            report(
                f"first load of {growth:g} times the rows, within {MEMORY}", firsts[-1], firsts[0], at_most=1.2 * growth
            )
        long_history(Path(scratch), sizes[0] // 10)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [10**6, 10**7])
