"""A naive interpreter of steps: nested loops, one row at a time, every row carrying its whole history.

It shares no code with tracing or explanation. DuckDB only evaluates expressions over constants for it, and its rows
are held against DuckDB's own, which also checks the steps that it is given.
"""

from dataclasses import dataclass, field, replace

from breadcrumbs.sql import capsule
from breadcrumbs.sql.steps import (
    Aggregate,
    Choice,
    Expr,
    Field,
    Filter,
    Join,
    Projection,
    Reference,
    Scan,
    SetOperation,
    Sort,
    Subquery,
    TableFunction,
    Unnest,
    Values,
    Window,
    sql,
)
from breadcrumbs.sql.steps.render import Renderer
from breadcrumbs.sql.text import literal, quote

NOTHING = frozenset()
RANKS = {"row_number", "rank", "dense_rank", "ntile", "percent_rank", "cume_dist"}
PICKS = {"lag", "lead", "first_value", "last_value", "nth_value"}
KEEP_NULLS = {"list", "array_agg", "first", "last"}


@dataclass(frozen=True)
class Value:
    text: str | None
    type: str
    cells: frozenset = field(default=NOTHING, compare=False)  # (table, sk, column)

    @property
    def sql(self):
        return "null" if "NULL" in self.type else f"cast({literal(self.text)} as {self.type})"


@dataclass(frozen=True)
class Row:
    values: dict
    ops: tuple = ()
    fed: frozenset = NOTHING

    def plus(self, values, fed=NOTHING):
        return Row({**self.values, **values}, self.ops, self.fed | fed)


class _Constants(Renderer):
    def __init__(self, values):
        super().__init__("duckdb")
        self.values = values

    def name(self, field):
        return self.values[field].sql if field in self.values else super().name(field)

    def complete(self, part):
        text = self.text(part)
        ctes = ", ".join(definition for _, definition in self._ctes.values())
        return f"(with {ctes} select {text})" if ctes else text


class Oracle:
    def __init__(self, connection, models=None):
        self.db, self.models = connection.cursor(), models or {}
        # DuckDB 2.0.1's optimizer gives a wrong answer to some of these batches of subqueries over constants.
        self.db.execute("pragma disable_optimizer")

    def result(self, output):
        """(values, ops, fed datasets) for each row."""
        return [
            ([row.values[f] for f in output.fields], capsule.fold(row.ops), row.fed)
            for row in self.run(output.step, {})
        ]

    def table(self, query):
        found = self.db.execute(f"select columns(*)::varchar, typeof(columns(*)) from ({query})").fetchall()
        return [[Value(*pair) for pair in zip(row, row[len(row) // 2 :], strict=False)] for row in found]

    def evaluate(self, part, environments):
        texts = [f"{_Constants(values).complete(part)} as c{n}" for n, values in enumerate(environments)]
        return self.table(f"select {', '.join(texts)}")[0] if texts else []

    def holding(self, conditions, rows):
        for condition in conditions:
            verdicts = self.evaluate(sql("cast({} as boolean)", condition), [row.values for row in rows])
            rows = [row for row, verdict in zip(rows, verdicts, strict=True) if verdict.text == "true"]
        return rows

    def satisfying(self, subquery, row):
        rows = self.run(subquery.output.step, row.values)
        pairs = zip(subquery.operands, subquery.output.fields, strict=False)
        return self.holding([sql("({}) {} {}", operand, subquery.operator, f) for operand, f in pairs], rows)

    def with_subqueries(self, row, expressions):
        found = [inner.fed for expr in expressions for sub in expr.subqueries for inner in self.satisfying(sub, row)]
        return row.plus({}, NOTHING.union(*found))

    def cells(self, part, row):
        if isinstance(part, Field):
            return row.values[part].cells
        if isinstance(part, Choice):
            tried = NOTHING
            for test, value in part.branches:
                tried |= self.cells(test, row)
                if test is None or self.holding([test], [row]):
                    return tried | self.cells(value, row)
            return tried
        if isinstance(part, Subquery):
            shown = () if part.kind == "exists" else part.output.fields
            inner = [found.values[f].cells for found in self.satisfying(part, row) for f in shown]
            return NOTHING.union(*inner, *(self.cells(operand, row) for operand in part.operands))
        return NOTHING.union(*(self.cells(inner, row) for inner in part.parts)) if isinstance(part, Expr) else NOTHING

    def computed(self, expr, rows):
        values = self.evaluate(expr, [row.values for row in rows])
        return [replace(value, cells=self.cells(expr, row)) for value, row in zip(values, rows, strict=True)]

    def run(self, step, outer):
        rows = STEPS[type(step)](self, step, outer)
        return [replace(row, ops=row.ops + tuple(map(capsule.shorten, step.entries))) for row in rows]

    def below(self, step, outer):
        return [self.with_subqueries(row, step.expressions) for row in self.run(step.input, outer)]

    def scan(self, step, outer):
        name = step.table.name
        if name in self.models:
            output = self.models[name].output
            fields = {f: output.fields[output.names.index(c)] for f, c in step.columns.items() if c in output.names}
            return [
                Row(outer, r.ops, r.fed).plus({f: r.values[g] for f, g in fields.items()})
                for r in self.run(output.step, {})
            ]
        fields, rows = [f for f in step.columns if not f.is_capsule], []
        for sk, *values in self.table(
            f"select sk as id, {', '.join(quote(f.name) for f in fields)} from {quote(name)}"
        ):
            cells = {
                f: replace(v, cells=frozenset({(name, int(sk.text), f.name)}))
                for f, v in zip(fields, values, strict=True)
            }
            rows.append(Row({**outer, **cells}, (f"loaded:{name}",), frozenset({f"src.{name}"})))
        return rows

    def reference(self, step, outer):
        pairs = list(zip(step.columns, step.cte.output.fields, strict=True))
        return [
            replace(r, values=outer).plus({f: r.values[g] for f, g in pairs})
            for r in self.run(step.cte.output.step, {})
        ]

    def values(self, step, outer):
        cells = ([self.computed(cell, [Row(outer)])[0] for cell in row] for row in step.rows)
        return [Row(outer).plus(dict(zip(step.columns, row, strict=True))) for row in cells]

    def made_from(self, row, expr, fields, query):
        made = self.table(query.format(_Constants(row.values).complete(expr)))
        return [
            row.plus({f: replace(v, cells=self.cells(expr, row)) for f, v in zip(fields, r, strict=True)}) for r in made
        ]

    def function(self, step, outer):
        return self.made_from(Row(outer), step.function, step.columns, "select * from {}")

    def unnest(self, step, outer):
        ((fields, expr),) = step.generators
        return [made for row in self.below(step, outer) for made in self.made_from(row, expr, fields, "select {}")]

    def filter(self, step, outer):
        kept = self.holding(step.conditions, self.run(step.input, outer))
        return [self.with_subqueries(row, step.conditions) for row in kept]

    def project(self, step, outer):
        rows = self.below(step, outer)
        columns = {f: self.computed(expr, rows) for f, expr in step.computed.items()}
        return [row.plus({f: values[at] for f, values in columns.items()}) for at, row in enumerate(rows)]

    def nulls(self, step):
        return {f: Value(None, "NULL") for f in step.fields}

    def join(self, step, outer):
        rows, matched = [], set()
        rights = None if step.lateral else self.run(step.right, outer)
        for left in self.run(step.left, outer):
            candidates = self.run(step.right, left.values) if rights is None else rights
            pairs = [
                Row({**left.values, **r.values, "at": at}, left.ops + r.ops, left.fed | r.fed)
                for at, r in enumerate(candidates)
            ]
            pairs = [self.with_subqueries(pair, step.conditions) for pair in self.holding(step.conditions, pairs)]
            if step.asof and pairs:
                pairs = [max(pairs, key=lambda pair: float(pair.values[step.conditions[-1].fields[1]].text))]
            matched.update(pair.values["at"] for pair in pairs)
            if step.only_filters:
                rows += (
                    [left.plus({}, NOTHING.union(*(p.fed for p in pairs)))]
                    if bool(pairs) == (step.kind == "semi")
                    else []
                )
            else:
                rows += pairs or ([left.plus(self.nulls(step.right))] if step.kind in ("left", "full") else [])
        if step.kind in ("right", "full"):
            rows += [row.plus(self.nulls(step.left)) for at, row in enumerate(rights) if at not in matched]
        return rows

    def over_rows(self, rows, fields, items, rest=""):
        """Asks DuckDB about these rows, which are numbered in a column `at_`."""
        names = _Constants({})
        body = ", ".join(f"({', '.join([str(n), *(row.values[f].sql for f in fields)])})" for n, row in enumerate(rows))
        blank = f"({', '.join(['0', *('null' for _ in fields)])})"
        source = f"(values {body or blank}) t({', '.join(['at_', *map(names.name, fields)])}) where {bool(rows)}"
        selected = ", ".join(names.text(item) for item in items)
        return self.table(f"select {selected} from {source} {names.text(rest)}")

    def aggregated_cells(self, call, result, rows):
        rows = self.holding([call.filter] if call.filter else [], rows)
        arguments = list(zip(*(self.computed(argument, rows) for argument in call.arguments), strict=True))
        if call.name in ("min", "max"):
            arguments = [values for values in arguments if values[0].text == result.text]
        counted = (values for values in arguments if call.name in KEEP_NULLS or all(v.text is not None for v in values))
        return NOTHING.union(*(value.cells for values in counted for value in values))

    def merged(self, rows, values):
        paths = sorted({capsule.fold(row.ops) for row in rows})
        return Row(values, tuple(op for path in paths for op in path), NOTHING.union(*(row.fed for row in rows)))

    def aggregate(self, step, outer):
        rows, result = self.below(step, outer), []
        for keys in step.sets or [tuple(step.keys)]:
            groups = {} if keys else {(): []}
            for row in rows:
                groups.setdefault(tuple(row.values[step.keys[key]].text for key in keys), []).append(row)
            for group in groups.values():
                values = {**outer, **dict.fromkeys(step.keys, Value(None, "NULL"))}
                for key in keys:
                    members = [row.values[step.keys[key]] for row in group]
                    values[key] = replace(members[0], cells=NOTHING.union(*(member.cells for member in members)))
                for f, call in step.calls.items():
                    if call.name == "grouping":
                        values[f] = Value(str(int(call.arguments[0].field not in map(step.keys.get, keys))), "BIGINT")
                        continue
                    ((value,),) = self.over_rows(group, call.expr.fields, [call.expr])
                    values[f] = replace(value, cells=self.aggregated_cells(call, value, group))
                result.append(self.merged(group, values))
        return result

    def window(self, step, outer):
        rows = self.below(step, outer)
        result = list(rows)
        for f, call in step.calls.items():
            over = call.over.text
            place = sql("case when {} is not null then at_ end", call.arguments[0]) if call.ignore_nulls else "at_"
            further = [sql(", {}", argument) for argument in call.arguments[1:2]]
            picked = sql(
                f"[{call.name}({{}}{{}}{' ignore nulls' * call.ignore_nulls}) {{}}]", place, Expr(tuple(further)), over
            )
            partition = sql("list(at_) {}", replace(call.over, order=(), frame=None).text)
            frame = picked if call.name in PICKS else partition if call.name in RANKS else sql("list(at_) {}", over)
            for at, value, *lists in self.over_rows(rows, call.expr.fields, ["at_", call.expr, partition, frame]):
                places = ([n for n in (v.text or "").strip("[]").split(", ") if n.isdigit()] for v in lists)
                together, framed = ([rows[int(n)] for n in numbers] for numbers in places)
                at = int(at.text)
                if call.name in RANKS:
                    cells = NOTHING.union(*(self.cells(key.expr, row) for row in framed for key in call.over.order))
                elif call.name in PICKS:
                    default = call.arguments[2] if call.arguments[2:] else None
                    cells = self.cells(call.arguments[0], framed[0]) if framed else self.cells(default, rows[at])
                else:
                    cells = self.aggregated_cells(call, value, framed)
                result[at] = result[at].plus(
                    {f: replace(value, cells=cells)}, NOTHING.union(*(r.fed for r in together))
                )
        return result

    def sort(self, step, outer):
        rows = self.run(step.input, outer)
        names = [sql("{}, ", key.text) for key in step.keys]
        on = sql("distinct on ({}) at_", step.distinct_on[0]) if step.distinct_on else "at_"
        rest = Expr(("order by ", *names, "at_ ", step.limit or ""))
        fields = list(dict.fromkeys(f for expr in step.expressions for f in expr.fields))
        return [rows[int(at.text)] for (at,) in self.over_rows(rows, fields, [on], rest)]

    def set_operation(self, step, outer):
        sides = [
            [
                replace(row, values=outer).plus(
                    dict(zip(step.columns, map(row.values.get, branch.fields), strict=True))
                )
                for row in self.run(branch.step, outer)
            ]
            for branch in step.branches
        ]
        if step.kind == "union":
            return [row for side in sides for row in side]
        groups, result = {}, []
        for at, side in enumerate(sides):
            for row in side:
                groups.setdefault(tuple(row.values[f].text for f in step.columns), ([], []))[at].append(row)
        for lefts, rights in groups.values():
            a, b = (min(len(side), 1) if step.distinct else len(side) for side in (lefts, rights))
            behind = lefts + rights if step.kind == "intersect" else lefts
            for _ in range(min(a, b) if step.kind == "intersect" else a - b):
                cells = {f: NOTHING.union(*(row.values[f].cells for row in behind)) for f in step.columns}
                values = {f: replace(lefts[0].values[f], cells=cells[f]) for f in step.columns}
                result.append(self.merged(behind, {**outer, **values}))
        return result


STEPS = {
    Scan: Oracle.scan,
    Reference: Oracle.reference,
    Values: Oracle.values,
    TableFunction: Oracle.function,
    Unnest: Oracle.unnest,
    Filter: Oracle.filter,
    Projection: Oracle.project,
    Join: Oracle.join,
    Aggregate: Oracle.aggregate,
    Window: Oracle.window,
    Sort: Oracle.sort,
    SetOperation: Oracle.set_operation,
}
