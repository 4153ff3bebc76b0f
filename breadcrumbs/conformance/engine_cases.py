"""Tests the warehouse interface itself: text, types, frames and replacing."""

import datetime as dt
from decimal import Decimal

from breadcrumbs.conformance.expect import expect
from breadcrumbs.conformance.sandbox import Sandbox
from breadcrumbs.engines.duckdb.locked_down import locked_down
from breadcrumbs.evidence.parquet import columns_in, scan_of, write_parquet
from breadcrumbs.sql.capsule import CAPSULE_TYPE, Build
from breadcrumbs.sql.text import Column, Relation, literal
from breadcrumbs.state.catalog.sealed_checksums import rows_checksum

AWKWARD = [
    "it's",
    'a "quote"',
    "back\\slash\\n",
    "${env:HOME} %s :name ?",
    "tab\tline\nend\r",
    "\u00e5\U0001f35e;--",
    "",
]


def constants_come_back_as_they_went_in(box: Sandbox) -> None:
    warehouse, table = box.warehouse, Relation(box.schema, f"{box.table}_values")
    build = Build(AWKWARD[0], AWKWARD[1], AWKWARD[2], dt.datetime(2025, 1, 1))
    values = {
        "varchar": " ".join(AWKWARD),
        "varchar[]": [*AWKWARD, None],
        "bigint": 2**63 - 1,
        "decimal(38,10)": Decimal("1234567890123456789012345678.0123456789"),
        "double": 0.1,
        "boolean": False,
        "date": dt.date(9999, 12, 31),
        "timestamp": dt.datetime(2025, 3, 30, 2, 30, 0, 1),
        CAPSULE_TYPE: {"src_set": AWKWARD, "ops": [], "prov_hash": AWKWARD[1], "build": vars(build), "route": -1},
    }
    columns = [Column(f"c{index}", type_) for index, type_ in enumerate(values)]
    expect("a missing table", (warehouse.exists(table), warehouse.columns(table)), (False, None))
    warehouse.create_table(table, columns)
    warehouse.append(table, columns, [{}, {c.name: value for c, value in zip(columns, values.values(), strict=True)}])
    stored = box.tuples(f"select * from {table} order by c2")
    expect("values, with NULLs last", stored, [tuple(values.values()), (None,) * 9])
    expect("names", table.name in warehouse.names(table), True)
    twice = warehouse.query(f"select 1 as a, {literal(AWKWARD[3])} as a")
    expect("two columns of one name", twice, [{"a": 1, "a_1": AWKWARD[3]}])
    statements = ("select 1", "drop table t", "select 1; select 2")
    expect("what only reads", [warehouse.only_reads(sql) for sql in statements], [True, False, False])


def a_table_can_be_replaced_from_itself_or_from_a_frame(box: Sandbox) -> None:
    import pandas as pd

    warehouse, table = box.warehouse, Relation(box.schema, f"{box.table}_frame")
    frame = pd.DataFrame({"n": pd.array([2**60 + 1, None], "Int64"), "price": [Decimal("1.10"), Decimal("2.20")]})
    warehouse.write_frame(table, frame, {"note": literal("it's")})
    warehouse.replace_table(table, f"select n, price * 2 as price, note from {table}")
    back = warehouse.read_frame(f"select * from {table} order by price")
    found = [back["n"][0], list(back["price"]), back["note"][1]]
    expect("the frame", found, [2**60 + 1, [Decimal("2.2"), Decimal("4.4")], "it's"])


def rows_in_evidence_keep_their_checksum_away_from_the_engine(box: Sandbox) -> None:
    warehouse, table = box.warehouse, Relation(box.schema, f"{box.table}_sealed")
    columns = [Column("t", "varchar"), Column("x", "double"), Column("at", "timestamp"), Column("all", "varchar[]")]
    rows = [{"t": text, "x": 1e-7, "at": dt.datetime(2025, 3, 30, 2, 30), "all": [text, None]} for text in AWKWARD]
    warehouse.create_table(table, columns)
    warehouse.append(table, columns, [{}, *rows])
    columns = warehouse.describe(table)
    write_parquet(warehouse, warehouse.name(table), columns, path := box.project.work_dir / "sealed.parquet")
    with locked_down(box.project.work_dir, [path], None, {}, 60) as elsewhere:
        stored = columns_in(elsewhere, path)
        found = rows_checksum(elsewhere, scan_of(path), stored)
    expect("the checksum", found, rows_checksum(warehouse, warehouse.name(table), columns))
    expect("a number's type", stored[1].type, "DOUBLE")


CASES = (
    constants_come_back_as_they_went_in,
    a_table_can_be_replaced_from_itself_or_from_a_frame,
    rows_in_evidence_keep_their_checksum_away_from_the_engine,
)
