"""Seeded random queries. Every one gives two integer columns, `k` and `v`, so that they nest freely."""

import random
import re

LEAVES = (
    "select k, v from web",
    "select k, v from shop",
    "select customer_id as k, qty as v from orders",
    "select id as k, cast(length(name) as int) as v from customer",
)
TESTS = ("a.k > 1", "a.v is not null", "a.k <> 2 or a.v = 10", "coalesce(a.v, 0) < 9")
JOINS = ("join", "left join", "right join", "full join")
OPERATIONS = ("union all", "union", "intersect", "intersect all", "except", "except all")
SHAPES = (
    "select * from ({a}) a where {test}",
    "select k, case when k = 1 then v else k + v end as v from ({a}) a",
    "select coalesce(a.k, b.k) as k, b.v from ({a}) a {join} ({b}) b on a.k = b.k",
    "select k, a.v + b.v as v from ({a}) a {join} ({b}) b using (k)",
    "select * from ({a}) a {semi} join ({b}) b on a.k = b.k",
    "select * from ({a}) a where {maybe} exists (select 1 from ({b}) b where b.k = a.k)",
    "select * from ({a}) a where {test} or k in (select v from ({b}) b)",
    "select k, (select max(v) from ({b}) b where b.k = a.k) as v from ({a}) a",
    "({a}) {operation} ({b})",
    "({a}) union all ({b})",
    "select distinct * from ({a}) a",
    "select k, cast({aggregate} as int) as v from ({a}) a group by k",
    "select k, cast({aggregate} as int) as v from ({a}) a group by rollup (k)",
    "select k, cast({aggregate} over (partition by k) as int) as v from ({a}) a",
    "select k, v from ({a}) a qualify rank() over (partition by k order by v) = 1",
    "with c as ({a}) select x.k, y.v from c x left join c y on x.k = y.k + 1",
)
AGGREGATES = ("sum(v)", "count(v)", "min(v)", "count(distinct v)", "sum(v) filter (where v > 1)")


def generate(seed, depth=3):
    return _query(random.Random(seed), depth)


def _query(pick, depth):
    if depth <= 0:
        return pick.choice(LEAVES)
    return pick.choice(SHAPES).format(
        a=_query(pick, depth - 1),
        b=_query(pick, depth - pick.choice((1, 2, 3))),
        test=pick.choice(TESTS),
        join=pick.choice(JOINS),
        semi=pick.choice(("semi", "anti")),
        maybe=pick.choice(("", "not")),
        operation=pick.choice(OPERATIONS),
        aggregate=pick.choice(AGGREGATES),
    )


def written_for(warehouse, sql):
    """Translates a generated query. `{name}` is a reference."""
    if warehouse.dialect == "duckdb":
        return sql
    return re.sub(r"ref_(\w+)", r"{\1}", warehouse.translate(re.sub(r"\{(\w+)\}", r"ref_\1", sql)))
