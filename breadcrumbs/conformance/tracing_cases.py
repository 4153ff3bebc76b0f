"""Tests traced SQL on the engine: the same rows, and the capsule that is worked out here."""

import datetime as dt

from breadcrumbs.conformance.expect import expect
from breadcrumbs.conformance.sandbox import Sandbox
from breadcrumbs.runs.nodes.materialize import materialize
from breadcrumbs.sql import capsule
from breadcrumbs.sql.steps import Table, parse
from breadcrumbs.sql.text import Column, Relation
from breadcrumbs.sql.tracing import Provenance, trace
from breadcrumbs.state.catalog.shared_capsules import make_inline
from breadcrumbs.state.ledger.builds import Record

BUILD = capsule.Build("run", "it's \\ code", "1", dt.datetime(2025, 3, 30, 2, 30))
ROWS = {"a": "(1), (2), (2)", "b": "(2), (3)"}
QUERY = (
    "select k, count(*) as n from (select a.k from a left join b on a.k = b.k union all select k from b) u group by k"
)
MATCHED = ("loaded:a", "loaded:b", "join:b", "select:k", "union:a+b")
FROM_B = ("loaded:b", "union:a+b")
# k: the count, the paths of the group's rows, and the datasets that fed them
EXPECTED = {
    1: (1, ("loaded:a", *MATCHED[2:]), "a"),
    2: (3, (*MATCHED, *FROM_B), "ab"),
    3: (1, FROM_B, "b"),
}


def each_row_gets_the_capsule_of_its_own_route(box: Sandbox) -> None:
    warehouse, tables, routes = box.warehouse, {}, {}
    for name, rows in ROWS.items():
        relation = Relation(box.schema, f"{box.table}_{name}")
        routes[name] = capsule.Route((f"loaded:{name}",), (name,))
        stamp = capsule.constant_capsule([f"{name}@1"], routes[name], BUILD)
        warehouse.create_schema(relation)
        warehouse.replace_table(relation, f"select k, {stamp} as trace from (values {rows}) as t(k)")
        tables[name] = Table(name, relation, [Column("k", "integer")], ["trace"])
    query = parse(QUERY, warehouse.dialect, lambda relation: tables.get(relation.name))
    wanted = []
    for key, (count, earlier, datasets) in EXPECTED.items():
        route = capsule.Route((*earlier, "aggregate:by=k fn=count(*)"), tuple(datasets))
        tags = [f"{dataset}@1" for dataset in datasets]
        members = {"src_set": tags, "ops": list(route.ops), "prov_hash": capsule.prov_hash(tags)}
        wanted.append({"k": key, "n": count, "trace": members | {"build": vars(BUILD), "route": route.id}})
    for listed in (True, False):
        inputs = {name: Provenance([f"{name}@1"], [routes[name]] if listed else None) for name in ROWS}
        found = sorted(warehouse.run(trace(query, inputs, BUILD, meaning="fed").sql), key=lambda row: row["k"])
        expect(f"rows, with routes {'listed' if listed else 'read'}", found, wanted)
        if warehouse.can.shares_capsules:
            record = Record(box.table, "model", Relation(box.schema, f"{box.table}_shared"), "table", shared=True)
            materialize(warehouse, record, trace(query, inputs, BUILD, meaning="fed"))
            expect("rows with shared capsules", warehouse.query(f"select * from {record.relation} order by k"), wanted)
            make_inline(warehouse, record.relation)
            expect("rows made inline", warehouse.query(f"select * from {record.relation} order by k"), wanted)


CASES = (each_row_gets_the_capsule_of_its_own_route,)
