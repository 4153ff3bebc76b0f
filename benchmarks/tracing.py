"""What tracing costs in the warehouse, on TPC-H at scale 1: `python -m benchmarks.tracing [queries|writes|union]`.

Each result is stored in a table. Q13 is the worst: DuckDB aggregates before its outer join only if there is a single
aggregate, and telling matched rows from unmatched ones takes a second.
"""

import statistics
import sys
from collections.abc import Callable
from dataclasses import replace

from benchmarks import tpch
from benchmarks.measure import best_of, report
from breadcrumbs.sql import capsule
from breadcrumbs.sql.tracing import Provenance, trace

JOIN = """select o_orderkey, o_orderdate, o_totalprice, c_name, n_name{} from orders
    join customer on c_custkey = o_custkey {} join nation on n_nationkey = c_nationkey and n_regionkey < {}"""
MERGED = "list_sort(list_distinct(list_concat(orders.trace.src_set, customer.trace.src_set, nation.trace.src_set)))"
PER_ROW = f""", {{'src_set': {MERGED},
    'ops': list_concat(orders.trace.ops, customer.trace.ops, ['join:customer'], nation.trace.ops, ['join:nation']),
    'prov_hash': sha256(array_to_string({MERGED}, '|')), 'build': orders.trace.build, 'route': 0::bigint}} as trace"""


def storing(data: tpch.Tpch, sql: str, temporary: bool = True) -> Callable[[], None]:
    def work() -> None:
        data.db.execute(f"create or replace {'temp ' if temporary else ''}table result as {sql}")
        data.db.execute("drop table result")

    return work


def queries(data: tpch.Tpch) -> None:
    unsure = {name: replace(provenance, certain=False) for name, provenance in data.inputs.items()}
    kinds = {
        "default": (data.inputs, "consulted"),
        "fed": (data.inputs, "fed"),
        "routes checked": (unsure, "consulted"),
    }
    ratios: dict[str, list[float]] = {kind: [] for kind in kinds}
    for number, sql in tpch.QUERIES.items():
        traced = [trace(data.parse(sql), inputs, tpch.BUILD, meaning=meaning).sql for inputs, meaning in kinds.values()]
        plain, *times = best_of(15, *(storing(data, text) for text in (sql, *traced)))
        for kind, time in zip(kinds, times, strict=True):
            ratios[kind].append(time / plain)
        print(f"Q{number}: {plain:.3f} s; " + ", ".join(f"{kind} {found[-1]:.2f}x" for kind, found in ratios.items()))
    targets = {"default": " (targets 1.05x and 1.3x)", "fed": " (target: median 1.25x)"}
    for kind, found in ratios.items():
        print(f"{kind}: median {statistics.median(found):.2f}x, worst {max(found):.2f}x{targets.get(kind, '')}")


def writes(data: tpch.Tpch) -> None:
    for name, kind, regions in (("inner join", "", 5), ("left join, two routes", "left", 3)):
        traced = trace(data.parse(JOIN.format("", kind, regions)), data.inputs, tpch.BUILD)
        tags = [tag for table in ("orders", "customer", "nation") for tag in data.inputs[table].tags]
        constant = f", {capsule.constant_capsule(tags, (traced.routes or ())[0], tpch.BUILD)} as trace"
        forms = (traced.sql, JOIN.format(constant, kind, regions), JOIN.format(PER_ROW, kind, regions))
        ours, stamped, by_hand = best_of(3, *(storing(data, sql, temporary=False) for sql in forms))
        report(f"1.5M rows, {name}, over a constant capsule", ours, stamped, at_most=1.15)
        report(f"1.5M rows, {name}, over the per-row form", ours, by_hand, at_most=1 / 1.7)


def union(data: tpch.Tpch) -> None:
    both = """select o_orderpriority as kind, o_totalprice as amount from orders
        union all select c_mktsegment, c_acctbal from customer"""
    total = "select kind, sum(amount) as total from stored_union group by kind"
    for meaning in ("consulted", "fed"):
        stored = trace(data.parse(both), data.inputs, tpch.BUILD, meaning=meaning)
        data.db.execute(f"create or replace table stored_union as {stored.sql}")
        tags = [*data.inputs["orders"].tags, *data.inputs["customer"].tags]
        taken = {route for (route,) in data.db.execute("select distinct trace.route from stored_union").fetchall()}
        routes = [route for route in stored.routes or () if route.id in taken]  # as a build records them
        data.register("stored_union", Provenance(tags, routes, certain=True))
        traced = trace(data.parse(total), data.inputs, tpch.BUILD, meaning=meaning)
        ours, plain = best_of(15, storing(data, traced.sql), storing(data, total))
        report(f"aggregate over a stored union, {meaning}", ours, plain, at_most=2)
    data.db.execute("drop table stored_union")


if __name__ == "__main__":
    loaded = tpch.scale_one()
    for part in (queries, writes, union):
        if part.__name__ in sys.argv or not sys.argv[1:]:
            part(loaded)
