"""Words the loss of rows at one step: how many, by which condition, and which rows by their keys."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from breadcrumbs.questions.conditions import Conditions, constant_side, fixes_a_field, labelled
from breadcrumbs.questions.lost_in_delivery import DeliveryLoss
from breadcrumbs.questions.reasons import Inquiry, Reason, worded
from breadcrumbs.rows import Block, Found
from breadcrumbs.runs.compare.row_keys import row_key
from breadcrumbs.sql.analysis.column_edges import DIRECT
from breadcrumbs.sql.analysis.prepare import prepare
from breadcrumbs.sql.steps import Aggregate, Expr, Field, Filter, Scan, Step, sql
from breadcrumbs.sql.steps.tree import Constant, fields_of
from breadcrumbs.state.ledger.builds import Record

TEXT = re.compile("varchar|string|text|char", re.IGNORECASE)
ASKED = "the wanted values"


def failing(rows: Step, tests: Conditions) -> Iterator[tuple[Expr, Step]]:
    """Yields each condition, with the rows for which it is the first that does not hold."""
    for number, test in enumerate(tests):
        yield test, Filter(rows, (*tests[:number], sql("not coalesce({}, false)", test)))


class Blame:
    """Makes the reasons for rows that one model's steps lose."""

    def __init__(self, inquiry: Inquiry, model: str | None) -> None:
        self.inquiry, self.model = inquiry, model

    def named(
        self, lost: Step, read: Sequence[Field], wanted: Conditions, like: Reason, on: Conditions = ()
    ) -> list[tuple[Reason, Found]]:
        """Gives a reason like the given one for each of the first lost rows, with the values of what was `read`."""
        inquiry = self.inquiry
        if not (count := inquiry.fetcher.count(lost)):
            return []
        scan, key = self._identity(lost, read, wanted)
        found = []
        for row in inquiry.examples(lost, [*key, *read]):
            of_key, values = (inquiry.values(row, fields, lost, on) for fields in (key, read))
            reason = replace(like, key=of_key or None, values=values, rows=count)
            is_padding = all(row[f].text is None for f in key)  # the NULLs of an outer join are no row of that table
            if scan and not is_padding:
                reason = self._located(reason, scan, {f: row[f] for f in key})
            found.append((reason, row))
        return found

    def filtered(self, lost: Step, test: Expr, step: str, wanted: Conditions) -> list[Reason]:
        like = Reason("filtered", self.model, step, "", predicate=labelled([test]))
        lead = "A row is there, but does not meet" if step == ASKED else f"{self.model} keeps only rows with"
        return [
            replace(one, detail=f"{lead} {one.predicate}{f', and here {worded(one.values)}' if one.values else ''}.")
            for one, _ in self.named(lost, test.fields, wanted, like)
        ]

    def null_in_list(self, lost: Step, test: Expr, step: str) -> list[Reason]:
        """Names the NULLs that leave a `not in (select ...)` unknown for rows that are not in the list."""
        reasons = []
        for asked in (one for one in test.subqueries if one.kind == "in" and len(one.operands) == 1):
            unknown = [sql("({}) is null", test), sql("({}) is not null", asked.operands[0])]
            if not self.inquiry.has_rows(lost, unknown):
                continue
            said = f"The list in {labelled([test])} holds an empty value, so no row is known to be outside it."
            like, [listed] = Reason("filtered", self.model, step, said, predicate=labelled([test])), asked.output.fields
            if asked.output.step.outer:
                reasons.append(like)
            else:
                nulls = Filter(prepare(asked.output.step), (sql("{} is null", listed),))
                reasons += [one for one, _ in self.named(nulls, [listed], [], like)]
        return reasons

    def near_miss(self, step: Step, met: Conditions, others: Conditions) -> list[Reason]:
        """Answers for rows that meet some of the wanted conditions, and not the others."""
        rows = Filter(step, tuple(met))
        return [reason for test, lost in failing(rows, others) for reason in self.filtered(lost, test, ASKED, met)]

    def near_match(self, scan: Scan, tests: Conditions) -> list[Reason]:
        """Answers for rows whose text is the wanted one but for letter case, or for spaces around it."""
        texts = [test for test in tests if fixes_a_field(test) and TEXT.match(test.fields[0].type)]
        loose = [sql("lower(trim({})) = lower(trim({}))", test.fields[0], constant_side(test)) for test in texts]
        quoted = all(any(isinstance(leaf, Constant) for leaf in test.leaves()) for test in texts)
        return self.near_miss(scan, [*(t for t in tests if t not in texts), *loose], texts) if quoted else []

    def _identity(self, lost: Step, read: Sequence[Field], wanted: Conditions) -> tuple[Scan | None, list[Field]]:
        """Chooses the fields that name a row: the key of the table or grouping that the condition reads."""
        block = Block(lost, "")
        behind = block.closure(read or fields_of(wanted))
        leaves = [step for step in block.steps if isinstance(step, Scan | Aggregate)]
        for step in sorted(leaves, key=lambda step: behind.isdisjoint(step.fields))[:1]:
            if isinstance(step, Aggregate):
                return None, list(step.keys)
            fields = {name.lower(): f for f, name in step.columns.items()}
            record = self.inquiry.builds.get(step.table.relation)
            key = record and (self._key(record) or [*self._source_key(record)[1]])
            if key and all(name.lower() in fields for name in key):
                return step, [fields[name.lower()] for name in key]
        return None, [f for f in fields_of(wanted) if f in lost.fields]

    def _key(self, record: Record) -> Sequence[str]:
        state = self.inquiry.state
        if store := state.store(record):
            return store.contract.key
        manifest, node = state.workspace.manifest, next(iter(state.workspace.nodes_named(record.name)), None)
        return row_key(manifest, node, record, state.query(record) if record.sql else None) if node else ()

    def _source_key(self, record: Record) -> tuple[Record | None, dict[str, str]]:
        """Finds the source whose whole key a model passes on unchanged, and its name for each of those columns."""
        builds, found = self.inquiry.builds, dict[str, dict[str, str]]()
        for column in record.columns:
            at, name = record, column.name.lower()
            while at.sql and not at.keeps_history and (edges := builds.edges(at)).complete:
                direct = [edge for edge in edges.of(name) if edge.type == DIRECT]
                reads = [one for one in builds.inputs(at) for edge in direct if one.name == edge.table]
                if len(reads) != 1 or direct[0].subtype != "IDENTITY":
                    break
                at, name = reads[0], direct[0].column.lower()
            found.setdefault(at.key, {})[column.name.lower()] = name
        own = {name.lower() for name in self._key(record)}
        for source, names in ((builds.records[key], names) for key, names in found.items()):
            key = {name.lower() for name in self._key(source)} if source.kind == "source" else set()
            passed = {column: name for column, name in names.items() if name in key and column in (own or names)}
            if key and set(passed.values()) == key:
                return source, passed
        return None, {}

    def _located(self, reason: Reason, scan: Scan, key: Found) -> Reason:
        """Adds a source row's snapshot, file and line."""
        record = self.inquiry.builds.get(scan.table.relation)
        if record and record.kind not in ("source", "seed"):
            record, names = self._source_key(record)
            table = record and self.inquiry.builds.table(record.relation)
            values = {names.get(scan.columns[f].lower()): value for f, value in key.items()}
            if not table or not values.keys() >= set(names.values()):
                return reason
            scan = Scan.of(table)
            key = {f: values[name.lower()] for f, name in scan.columns.items() if name.lower() in names.values()}
        if record is None:
            return reason
        store, reason = self.inquiry.state.store(record), replace(reason, dataset=record.name)
        if not (store and record.cut):
            return reason
        deliveries = DeliveryLoss(self.inquiry, record, store, scan, [])
        snapshot, file, line = deliveries.records.origin(key)
        self.inquiry.corrections += deliveries.quarantined_correction(key)
        return replace(reason, snapshot=snapshot, file=file, line=line)
