"""The fixture tables on Spark or PostgreSQL."""

import uuid
from contextlib import contextmanager

from breadcrumbs.engines import Native
from breadcrumbs.sql import capsule
from breadcrumbs.sql.steps import Table, parse
from breadcrumbs.sql.text import Column, Relation, literal, quote
from breadcrumbs.sql.tracing import trace
from tests.history.support import make_project
from tests.tracing.bench import BUILD, Bench, bag
from tests.warehouse.spark import spark_target


class EngineBench:
    def __init__(self, warehouse, schema):
        self.warehouse, self.schema, self.duck = warehouse, schema, Bench()
        self.tables, self.inputs = {}, dict(self.duck.inputs)
        warehouse.create_schema(Relation(schema, ""))
        for name in ("customer", "country", "orders", "web", "shop"):
            columns, provenance = [*self.duck.tables[name].columns, Column("sk", "bigint")], self.inputs[name]
            rows = self.duck.db.execute(f"select * exclude (trace) from {name}").fetchall()
            values = ", ".join(f"({', '.join(map(literal, row))})" for row in rows)
            typed = ", ".join(f"cast(c{n} as {c.type}) as {quote(c.name)}" for n, c in enumerate(columns))
            stamp = capsule.constant_capsule(provenance.tags, provenance.routes[0], BUILD)
            names = ", ".join(f"c{n}" for n in range(len(columns)))
            self.store(
                name, warehouse.translate(f"select {typed}, {stamp} as trace from (values {values}) as t({names})")
            )

    def store(self, name, sql):
        relation = Relation(self.schema, name)
        self.warehouse.replace_table(relation, Native(sql))
        stored = self.warehouse.columns(relation)
        hidden = [column.name for column in stored if column.name in ("sk", "trace")]
        self.tables[name] = Table(name, relation, [column for column in stored if column.name not in hidden], hidden)

    def parse(self, sql):
        return parse(sql, self.warehouse.dialect, lambda relation: self.tables.get(relation.name.lower()))

    def trace(self, sql, inputs=None, **options):
        return trace(self.parse(sql), inputs or self.inputs, BUILD, **options)


def outline(traces):
    """Entries quote the SQL, which the dialects print a little differently."""
    return bag((trace["src_set"], [op.partition(":")[0] for op in trace["ops"]], trace["build"]) for trace in traces)


@contextmanager
def spark_bench(port, folder):
    schema = f"sql_{uuid.uuid4().hex[:8]}"
    with make_project(folder, spark_target(port)).warehouse() as warehouse:
        warehouse.table_format = "parquet"  # which is quicker, and the SQL is the same
        try:
            bench = EngineBench(warehouse, schema)
            warehouse.run(f"use {schema}")
            yield bench
        finally:
            warehouse.run("use default")
            warehouse.drop_schema(schema)
