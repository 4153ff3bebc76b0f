"""A dbt project of any size, with the staging, join, aggregate and union models that real ones are made of."""

import random
from pathlib import Path

import duckdb
import yaml

SOURCES = 10
COLUMNS = ("id", "group_id", "name", "status", "amount", "quantity", "created_on", "note")
OTHERS = "name, status, amount, quantity, created_on, note"
SHAPES = (
    "select id, group_id, lower(trim(name)) as name, status, amount * 1.1 as amount, quantity, created_on, note\n"
    "from {a} where status <> 'void'",
    "with first as (select * from {a}), second as (select * from {b})\n"
    "select first.id, first.group_id, second.name, coalesce(second.status, first.status) as status,\n"
    "  first.amount + coalesce(second.amount, 0) as amount, first.quantity, first.created_on, second.note\n"
    "from first left join second on second.id = first.id",
    "select id, min(group_id) as group_id, max(name) as name, max(status) as status, sum(amount) as amount,\n"
    "  cast(count(*) as integer) as quantity, max(created_on) as created_on, max(note) as note\nfrom {a} group by id",
    f"select id, group_id, {OTHERS} from {{a}} where id % 2 = 0\nunion all\n"
    f"select id, group_id, {OTHERS} from {{b}} where id % 2 = 1",
    "select * from {a} qualify row_number() over (partition by id order by created_on, amount) = 1",
)


def models(count: int, seed: int = 1) -> dict[str, tuple[str, list[str]]]:
    """Each model's SQL, in which `{a}` and `{b}` stand for its inputs, and their names. Ten layers deep."""
    pick, found = random.Random(seed), {}
    width = count // 10
    for number in range(count):
        layer = number // width
        below = (
            [f"m{n}" for n in range((layer - 1) * width, layer * width)] if layer else [f"s{n}" for n in range(SOURCES)]
        )
        shape = pick.choice(SHAPES)
        found[f"m{number}"] = shape, pick.sample(below, 1 + ("{b}" in shape))
    return found


def write_project(directory: Path, count: int, rows: int = 1_000) -> None:
    """Two models in three are tables."""
    (directory / "models").mkdir(parents=True)
    for number, (name, (sql, inputs)) in enumerate(models(count).items()):
        calls = [
            f"{{{{ source('raw', '{read}') }}}}" if read[0] == "s" else f"{{{{ ref('{read}') }}}}" for read in inputs
        ]
        config = f"{{{{ config(materialized='{'table' if number % 3 else 'view'}') }}}}\n"
        (directory / "models" / f"{name}.sql").write_text(config + sql.format(**dict(zip("ab", calls, strict=False))))
    tables = [{"name": f"s{n}", "config": {"loaded_at_field": "created_on"}} for n in range(SOURCES)]
    output = {"type": "duckdb", "path": "warehouse.duckdb", "threads": 2}
    files = {
        "dbt_project.yml": {"name": "generated", "profile": "generated", "version": "1.0"},
        "profiles.yml": {"generated": {"target": "dev", "outputs": {"dev": output}}},
        "models/sources.yml": {"sources": [{"name": "raw", "tables": tables}]},
    }
    for name, content in files.items():
        (directory / name).write_text(yaml.safe_dump(content))
    with duckdb.connect(directory / "warehouse.duckdb") as engine:
        engine.execute("create schema raw")
        for number in range(SOURCES):
            engine.execute(
                f"create table raw.s{number} as select n as id, n % 50 as group_id, 'Name ' || n as name, "
                "if(n % 20 = 0, 'void', 'open') as status, cast(n * 0.25 as double) as amount, "
                "cast(n % 7 as integer) as quantity, date '2025-01-01' + cast(n % 300 as integer) as created_on, "
                f"'note' as note from range({rows}) as numbers (n)"
            )
