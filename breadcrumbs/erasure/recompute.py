"""Computes a table of a replay or close again, from what the ledger stored, in a scratch schema."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import ModelOptions, model_options
from breadcrumbs.engines import Native, Warehouse
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.nodes.pandas_frames import flat, function_of, load_frame
from breadcrumbs.runs.nodes.stamp_capsules import Stamper
from breadcrumbs.sql.capsule import TRACE, constant_capsule
from breadcrumbs.sql.steps import plain_sql
from breadcrumbs.sql.steps.replace_tables import replace_tables
from breadcrumbs.sql.text import Relation, quote_all
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.runs import find_run


def scratch_schema(warehouse: Warehouse) -> str:
    return f"{warehouse.ledger_schema}__erasure_scratch"


def is_computable(record: Record) -> bool:
    return bool(record.sql) or record.kind == "python"


def name_pattern(relation: Relation) -> re.Pattern[str]:
    """Matches a relation's name in SQL, quoted or not, with its catalog or without."""
    catalog, schema, name = (
        f'["`]?{re.escape(part or "")}["`]?' for part in (relation.catalog, relation.schema, relation.name)
    )
    prefix = rf"(?:{catalog}\.)?" if relation.catalog else ""
    return re.compile(rf"(?<![\w\"`]){prefix}{schema}\.{name}(?!\w)", re.IGNORECASE)


@dataclass(frozen=True)
class Recomputer:
    """Runs a stored model's SQL or function again."""

    project: ParsedProject
    warehouse: Warehouse
    builds: Builds

    def possible_options(self, record: Record) -> Iterator[dict[str, Any]]:
        """Yields the options that may have built a table. The ledger does not hold them, and today's may differ."""
        if not (record.capsule and record.sql):
            yield {"trace": False}
            return
        node = self._node(record)
        today = model_options(node) if node else ModelOptions()
        for rollup in (today.rollup, None) if today.rollup else (None,):
            for meaning in dict.fromkeys((today.src_set or self.project.settings.src_set, "consulted", "fed")):
                yield {"trace_column": record.capsule, "src_set": meaning, "rollup": rollup}
        yield {"trace_column": record.capsule, "trace": "manual"}

    def compute(self, record: Record, options: dict[str, Any]) -> Relation:
        """Runs a table's SQL and hooks, or its function. The result has the table's name, which hooks may use."""
        warehouse, run = self.warehouse, find_run(self.warehouse, record.built_by)
        result = Relation(scratch_schema(warehouse), record.relation.name)
        if run is None or not is_computable(record):
            raise BreadcrumbsError("the ledger holds nothing to compute it from")
        warehouse.create_schema(result)
        warehouse.execute(f"drop table if exists {result}")
        if record.kind == "python":
            capsule = constant_capsule(record.verified_for, (record.routes or ())[0], run.build)
            warehouse.write_frame(result, self._frame(record, {}), {record.capsule or TRACE: capsule})
            return result
        stamper = Stamper(warehouse, self.builds, run.build, self.project.settings.src_set)
        sql = stamper.stamp(record, ModelOptions(**options))[0].sql
        self._run_hooks(record, record.pre_hooks, result)
        warehouse.replace_table(result, Native(sql))
        self._run_hooks(record, record.post_hooks, result)
        if record.other_reads and record.capsule:
            stamper.stamp_other_reads(record.but(relation=result))
        elif record.post_hooks and record.capsule:
            route = stamper.route_past(record, "opaque:added by a hook")
            stamper.stamp_stored_rows(record.but(relation=result), route)
        return result

    def compute_plain(self, record: Record, result: Relation, moved: Mapping[str, Relation]) -> None:
        """Computes a table without hooks or capsule. `moved` gives other tables for some inputs, by their keys."""

        def locate(name: Relation) -> Relation | None:
            read = self.builds.get(name)
            return moved.get(read.key) if read else None

        if record.kind == "python":
            self.warehouse.write_frame(result, self._frame(record, moved), {})
        else:
            sql = replace_tables(plain_sql(self.builds.query(record)), self.warehouse.dialect, locate)
            self.warehouse.replace_table(result, Native(sql))

    def _run_hooks(self, record: Record, hooks: tuple[str, ...], result: Relation) -> None:
        for hook in hooks:
            redirected, count = name_pattern(record.relation).subn(lambda _: self.warehouse.name(result), hook)
            if not count:  # it would write to the sealed table
                raise BreadcrumbsError("one of its hooks does not name it in full")
            self.warehouse.run(redirected)

    def _frame(self, record: Record, moved: Mapping[str, Relation]) -> Any:
        """Calls a pandas asset's function."""
        node = self._node(record)
        if node is None:
            raise BreadcrumbsError("its function is no longer declared")
        # Its inputs are recorded in the order in which they are declared.
        frames = [self._input(read, moved.get(read.key)) for read in self.builds.inputs(record)]
        if len(frames) != len(names := node.config["asset"]["inputs"]):
            raise BreadcrumbsError("its function is now declared with other inputs")
        arguments = dict(zip(names, frames, strict=True))
        try:
            return flat(function_of(self.project, node)(**arguments), record.name)
        except BreadcrumbsError:  # its words may quote the subject
            raise BreadcrumbsError("its function fails") from None

    def _input(self, read: Record, rows: Relation | None) -> Any:
        if rows is None:
            return load_frame(self.warehouse, read.relation)[0]
        return self.warehouse.read_frame(f"select {quote_all(column.name for column in read.columns)} from {rows}")

    def _node(self, record: Record) -> Node | None:
        return next((n for n in self.project.manifest.built if (n.name, n.kind) == (record.name, record.kind)), None)
