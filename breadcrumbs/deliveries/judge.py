"""Gives each record a verdict, in the engine: good, bad (quarantined), dropped, blocked (erased), superseded or blank.

A row that is not a record has the verdict `trailer`.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from breadcrumbs.deliveries import repeats
from breadcrumbs.deliveries.reading import Habits, Reading
from breadcrumbs.deliveries.refusal import Refusal
from breadcrumbs.deliveries.staging.headers import DELETES, FLAG, UPSERTS, UPSTREAM, delete_words
from breadcrumbs.deliveries.staging.raw import Raw
from breadcrumbs.deliveries.trailers.findings import Trailers
from breadcrumbs.deliveries.trailers.recognise import recognise
from breadcrumbs.deliveries.trailers.stated import stated_trailers
from breadcrumbs.deliveries.trailers.sums import among, sums_between
from breadcrumbs.deliveries.values import evidence, spellings
from breadcrumbs.deliveries.values.evidence import Evidence, Spelt
from breadcrumbs.deliveries.values.reasons import misfits
from breadcrumbs.deliveries.values.rules import condition
from breadcrumbs.deliveries.values.spellings import Styles
from breadcrumbs.engines import Warehouse
from breadcrumbs.sql.text import Relation, literal
from breadcrumbs.state.history.contract import Contract, DeclaredColumn
from breadcrumbs.state.history.keys import Forgotten
from breadcrumbs.state.history.ordering import cannot_be_sorted
from breadcrumbs.state.history.record import slim_scratch
from breadcrumbs.state.history.store import balanced, listed, same

VERDICTS = ("good", "bad", "dropped", "blocked", "superseded", "trailer", "blank")
DOUBTED = "it may be a trailer or a total row, and not a record: set `trailer`"


@dataclass(frozen=True)
class Judged:
    """A delivery's records, typed and each with its verdict."""

    rows: str  # seq, file, line, upstream, whole (not broken), verb, verdict, keyed, clash, and the slots
    counts: dict[str, int]  # by verdict
    spelt: Spelt
    trailers: Trailers


class Judge:
    """Types a delivery's records, and checks them against the contract."""

    def __init__(self, warehouse: Warehouse, contract: Contract, raw: Raw, forgotten: Forgotten | None = None) -> None:
        self.warehouse, self.contract, self.raw = warehouse, contract, raw
        self.forgotten = forgotten or Forgotten()
        self.slots = ", ".join(field.slot for field in contract.columns)
        self.key_slots = [field.slot for field in contract.key_fields]

    def judge(self, habits: Habits | None = None, earlier: Reading | None = None) -> Judged:
        """Judges a delivery that has come to a dataset with these `habits`, or one that has an `earlier` reading.

        With both, only its trailers are as they were, and they are not checked.
        """
        styles = spellings.stated_styles(self.contract)
        counts, troubled, spare = self._count(rows := self._first_verdicts(styles))
        spelt = self.spelt(troubled, habits, earlier)
        if spelt.styles != styles:
            counts, _, spare = self._count(rows := self._first_verdicts(spelt.styles))
        if (seen := sum(counts[verdict] for verdict in VERDICTS)) != self.raw.rows:
            raise Refusal(f"{self.raw.rows:,} rows were counted but {seen:,} were read; check its quotes and line ends")
        trailers = (
            Trailers(earlier.trailers, earlier.doubted, closes=not earlier.is_unclosed)
            if earlier
            else self._trailers(rows, habits or Habits())
        )
        rows = self._apart(rows, trailers)
        if trailers.lines or trailers.doubted:
            counts, _, spare = self._count(rows)
        self._require_only_deletes(rows)
        if not (spare or counts.get("erased guess")):
            return Judged(rows, counts, spelt, trailers)
        rows = (
            f"(select j.seq, file, line, upstream, whole, verb, coalesce(o.verdict, j.verdict) as verdict, keyed, "
            f"unread, coalesce(o.clash, j.clash) as clash, {self.slots} from {rows} as j "
            f"left join {self._overruled(rows)} as o on o.seq = j.seq)"
        )
        return Judged(rows, self._count(rows, of_keys=False)[0], spelt, trailers)

    def spelt(self, troubled: Collection[str], habits: Habits | None, earlier: Reading | None) -> Spelt:
        """Chooses the styles. Only the `troubled` slots, which have text that is not plain, need a query."""
        raw, plain, troubled = self.raw, dict[str, int](), set(troubled)
        if not raw.readers:  # nothing has glanced at a table's text
            troubled |= {field.slot for field in self.contract.columns if spellings.is_number(field)} - raw.typed
        is_literal = bool(earlier and earlier.is_literal and habits is None)
        typed = partial(self.typed, spellings.stated_styles(self.contract))
        looked = evidence.look(self.warehouse, self.contract, typed, troubled, is_literal=is_literal)
        for glance in raw.glances.values():
            plain |= {f"{slot}_{'a' if proves else 'both'}": 1 for slot, proves in glance.points.items()}
            plain |= {f"{slot}_point": 1 for slot in glance.points}
        shown = Evidence(self.contract, {**plain, **looked}, () if is_literal else raw.fractions, raw.texts)
        return shown.spelt_as(earlier) if earlier and habits is None else shown.spelt(habits or Habits())

    def _trailers(self, rows: str, habits: Habits) -> Trailers:
        stated, sums = self.contract.terms.trailer, partial(sums_between, self.warehouse, rows, single=self.raw.single)
        if stated:
            return stated_trailers(self.contract, stated, self.raw.glances, sums)
        if stated is False:
            return Trailers()
        return recognise(self.contract, self.raw.glances, sums, habits.with_trailers)

    def _apart(self, rows: str, trailers: Trailers) -> str:
        """Sets the trailers apart from the records, and adds the column `clash`."""
        if not (trailers.lines or trailers.doubted):
            return f"(select *, cast(null as varchar) as clash from {rows} as j)"
        sure, doubted = (among(lines, single=self.raw.single) for lines in (trailers.lines, trailers.doubted))
        verdict = (
            f"case when {sure} then case when verdict in ('guess', 'erased guess') then 'none' else 'trailer' end "
            f"when {doubted} and verdict in ('good', 'dropped') then 'bad' else verdict end"
        )
        return (
            f"(select seq, file, line, upstream, whole and not {sure} and not {doubted} as whole, verb, {verdict} as "
            f"verdict, keyed, unread, case when {doubted} then '{DOUBTED}' end as clash, {self.slots} from {rows} as j)"
        )

    def _require_only_deletes(self, rows: str) -> None:
        """Refuses a file that lacks a declared column, unless no record in it needs one."""
        if lacking := self.raw.lacking:
            others = f"select distinct file from {rows} as j where whole and verdict <> 'blank' and verb <> 'delete'"
            for row in self.warehouse.query(f"{others} order by 1"):
                if (name := row["file"] or next(iter(lacking))) in lacking:
                    raise Refusal(f"{name}: {lacking[name]}")

    def typed(self, styles: Styles, test: str | None = None) -> str:
        """Gives SQL for the raw columns, with each declared column's text as `x_<slot>` and its value as `<slot>`."""
        fields, roles = self.contract.columns, self.raw.roles
        texts = ", ".join(
            f"{spellings.present(roles[f.slot], f, self.contract, styles.get(f.slot))} as x_{f.slot}" for f in fields
        )
        values = ", ".join(f"{self._value(f, styles)} as {f.slot}" for f in fields)
        only = f" where {test}" if test else ""
        return f"(select *, {values} from (select *, {texts} from {self.raw.scan()} as raw{only}) as texts)"

    def _value(self, field: DeclaredColumn, styles: Styles) -> str:
        read = spellings.value(f"x_{field.slot}", field, style := styles.get(field.slot))
        may_read_otherwise = style and (style.dates or style.mark == "," or style.is_torn)
        is_typed = self.raw.has_values and field.type != "varchar" and not may_read_otherwise
        return f"coalesce(v_{field.slot}, {read})" if is_typed else read

    def faults(self, styles: Styles) -> list[tuple[str, str]]:
        """Lists each test that quarantines a whole record, with SQL for its reason."""
        terms, keys, faults = self.contract.terms, self.contract.key_fields, []
        upsert, order = f"{self._verb()} = 'upsert'", self.contract.order_fields
        for field in self.contract.columns:
            text = f"x_{field.slot}"
            if field.type != "varchar":
                cases = misfits(text, field, styles.get(field.slot))
                reason = f"case {' '.join(f'when {test} then {literal(why)}' for test, why in cases)} end"
                faults.append((_unread(field.slot) + ("" if field in (*keys, *order) else f" and {upsert}"), reason))
            if field in keys and not terms.allow_empty_key:
                faults.append((_empty(text), literal(f"{field.name} is part of the key and is empty")))
        for field in map(self.contract.column, terms.required):
            missing = _empty(f"x_{field.slot}")
            faults.append((f"{missing} and {upsert}", literal(f"{field.name} is required and is empty")))
        for field in order:
            faults.append(
                (f"{_empty(f'x_{field.slot}')} and {upsert}", literal(f"{field.name} orders it and is empty"))
            )
            if field.type == "varchar":
                why = f"{field.name} orders it, and would sort wrongly as text: declare it a timestamp or a number"
                faults.append((cannot_be_sorted(f"x_{field.slot}"), literal(why)))
        for name, sql in terms.rules.items():
            broken = f"not {condition(self.contract, f'rule {name}', sql)}"
            faults.append((f"{broken} and {upsert}", literal(f"breaks the rule {name}")))
        if FLAG in self.raw.roles and not terms.delete_values:
            unknown = f"{self._flag()} not in ({listed((*DELETES, *UPSERTS))})"
            faults.append((unknown, literal("its delete flag is not a known word: set `delete_values`")))
        declared = [self.raw.roles[field.slot] for field in self.contract.columns[:8]]
        header = [f"{column} = {literal(self.raw.headers[column])}" for column in declared]
        return [*faults, (balanced("and", header), literal("repeats the header"))]

    def _flag(self) -> str:
        return f"lower(trim(coalesce({self.raw.roles[FLAG]}, '')))"

    def _verb(self) -> str:
        if FLAG not in self.raw.roles:
            return "'upsert'"
        return f"case when {self._flag()} in ({listed(delete_words(self.contract))}) then 'delete' else 'upsert' end"

    def _first_verdicts(self, styles: Styles) -> str:
        terms, keys = self.contract.terms, self.contract.key_fields
        unkeyed = [_unread(field.slot) for field in keys if field.type != "varchar"]
        unkeyed += [] if terms.allow_empty_key else [_empty(f"x_{field.slot}") for field in keys]
        keyed = f"not {balanced('or', unkeyed or ['false'])}"
        unread = {field.slot: _unread(field.slot) for field in evidence.open_to_evidence(self.contract)}
        which = "".join(f", case when {test} then '{slot}' end" for slot, test in unread.items())
        unwanted = f"not {condition(self.contract, 'filter', terms.filter, is_rule=False)}" if terms.filter else "false"
        if terms.filter and FLAG in self.raw.roles:
            unwanted += f" and {self._verb()} = 'upsert'"
        verdict = (
            f"case when shape = 'guess' then case when {self.forgotten.erased} then 'erased guess' else 'guess' end "
            f"when shape is null and {balanced('and', [_empty(column) for column in self.raw.headers])} then 'blank' "
            f"when {self.forgotten.erased} and {keyed} then 'blocked' when shape = 'broken' then 'bad' "
            f"when {unwanted} then 'dropped' "
            f"when {balanced('or', [f'({test})' for test, _ in self.faults(styles)])} then 'bad' else 'good' end"
        )
        columns = {
            **{name: name for name in ("seq", "line")},
            **{field.slot: self.forgotten.value(field, field.slot) for field in self.contract.columns},
            "file": "cast(file as varchar)",
            "upstream": f"cast([{', '.join(self.raw.roles.get(role, 'null') for role in UPSTREAM)}] as varchar[])",
            "whole": "shape is null",
            "verb": self._verb(),
            "verdict": verdict,
            "keyed": f"case when {keyed} then true else false end",  # a `case` stops at the first test that decides
            "unread": f"case when shape is null and {balanced('or', ['false', *unread.values()])} "
            f"then concat_ws(' ', ''{which}) end",
        }
        asks_more = styles or terms.rules or terms.filter or FLAG in self.raw.roles or self.forgotten.either != "false"
        if asks_more or terms.order_by or not self.raw.has_values:
            return slim_scratch(self.warehouse, columns, self._constants(), f"{self.typed(styles)} as typed")
        return self._beside_plain(columns)

    def _beside_plain(self, columns: dict[str, str]) -> str:
        """Judges only the records that are not plain. The others are good, and are read from where they are."""
        known = {"whole": "true", "verdict": "'good'", "keyed": "true", "unread": "cast(null as varchar)"}
        for field in self.contract.columns:
            text = spellings.present(self.raw.roles[field.slot], field, self.contract)
            known[field.slot] = text if field.type == "varchar" else f"v_{field.slot}"
        items = ", ".join(f"{sql} as {name}" for name, sql in (columns | known | self._constants()).items())
        plain = f"select {items} from {self.raw.scan()} as raw where plain"
        if self.raw.all_plain:
            return f"({plain})"
        rest = slim_scratch(self.warehouse, columns, self._constants(), f"{self.typed({}, 'not plain')} as typed")
        return f"({plain} union all select {', '.join(columns)} from {rest} as j)"

    def _constants(self) -> dict[str, str]:
        return {
            **({"file": "cast(null as varchar)"} if self.raw.single else {}),
            **({} if self.raw.roles.keys() & UPSTREAM else {"upstream": "cast(null as varchar[])"}),
            **({} if FLAG in self.raw.roles else {"verb": "'upsert'"}),
        }

    def _count(self, rows: str, *, of_keys: bool = True) -> tuple[dict[str, int], set[str], int]:
        """Counts the records by verdict, names the slots with text that could not be read, and counts spare keys."""
        keys, claims = ", ".join(self.key_slots), repeats.claims(self.contract, rows)
        different = f"(select count(*) from (select distinct {keys} from {claims} as c) as k)"
        if len(self.key_slots) == 1:
            different = f"count(distinct {keys})"  # in one scan; a NULL key only leads to a closer look
        query = f"select verdict, unread, count(*) as n from {rows} as j group by 1, 2"
        query += f" union all select 'spare', null, count(*) - {different} from {claims} as c" if of_keys else ""
        counts = dict.fromkeys(VERDICTS, 0)
        troubled: set[str] = set()
        for row in self.warehouse.query(query):
            counts[row["verdict"]] = counts.get(row["verdict"], 0) + row["n"]
            troubled.update((row["unread"] or "").split())
        return counts, troubled, counts.pop("spare", 0)

    def _overruled(self, rows: str) -> Relation:
        """Stores the verdicts that depend on other rows: repeated keys, and broken records that may be erased."""
        return self.warehouse.scratch(
            f"{repeats.overruled(self.contract, rows, list(self.raw.readers))} "
            f"union all select seq, 'blocked', null from {rows} as b semi join {rows} as g "
            "on g.verdict = 'erased guess' and g.file is not distinct from b.file "
            "and g.line = b.line where b.verdict = 'bad'"
        )

    def incoming(self, judged: Judged) -> tuple[str, dict[str, str]]:
        """Gives SQL for the good records and a `carry` for each key that is only in quarantine, and its constants.

        A change that the filter drops is a `drop`: its key leaves, as it would from a filtered snapshot.
        """
        good = f"select seq, verb, file, line, upstream, {self.slots} from {judged.rows} as j where verdict = 'good'"
        verdicts = ["bad", "guess", *(["dropped"] if self.contract.terms.mode == "changes" else [])]
        if not any(map(judged.counts.get, verdicts)):
            return f"({good})", self._constants()
        fields, keys = self.contract.columns, ", ".join(self.key_slots)
        kept = {f.slot: f"max(case when verdict = 'dropped' then {f.slot} end)" for f in self.contract.order_fields}
        kept |= {slot: slot for slot in self.key_slots}
        values = [f"{kept.get(f.slot, f'cast(null as {f.type})')} as {f.slot}" for f in fields]
        doubtful = f"(select * from {judged.rows} as j where verdict in ({listed(verdicts)}) and keyed)"
        carried = self.warehouse.scratch(
            "select min(seq) as seq, min(case when verdict = 'dropped' then 'drop' else 'carry' end) as verb, "
            "arg_min(file, seq) as file, arg_min(line, seq) as line, "
            f"cast(null as varchar[]) as upstream, {', '.join(values)} from {doubtful} as d "
            f"anti join ({good}) as g on {same(self.key_slots, 'd', 'g')} group by {keys}"
        )
        constants = {name: sql for name, sql in self._constants().items() if name != "verb"}
        return f"({good} union all select * from {carried})", constants

    def quarantined(self, judged: Judged, key_text: str) -> Relation:
        """Stores the bad records with every reason. They are read again, so the good ones need not carry their text."""
        bad = self.warehouse.scratch(
            f"select seq, file, line, upstream, clash, verdict, {key_text} as key_text, "
            f"{self.forgotten.redacted} as is_redacted "
            f"from {judged.rows} as j where verdict in ('bad', 'guess')"
        )
        reasons = ", ".join(f"case when {test} then {reason} end" for test, reason in self.faults(judged.spelt.styles))
        declared = (
            (column, header) for column, header in self.raw.headers.items() if column in self.raw.roles.values()
        )
        record = ", ".join(f"{literal(header)}: {column}" for column, header in declared)
        wanted = f"seq in (select seq from {bad} where verdict = 'bad')"
        return self.warehouse.scratch(
            "select cast(t.file as varchar) as file, b.line, b.upstream, k.key_texts, "
            f"case when shape is null then list_filter([{reasons}, clash], lambda r: r is not null) "
            "else [fault] end as reasons, "
            "case when k.is_redacted then null "
            f"when shape is null then cast(to_json({{{record}}}) as varchar) else text end as record "
            f"from {self.typed(judged.spelt.styles, wanted)} as t join {bad} as b on b.seq = t.seq "
            "join (select file, line, array_agg(key_text) as key_texts, bool_or(is_redacted) as is_redacted "
            f"from {bad} group by file, line) as k "
            "on k.file is not distinct from b.file and k.line = b.line"
        )


def _unread(slot: str) -> str:
    return f"(x_{slot} is not null and {slot} is null)"


def _empty(text: str) -> str:
    return f"({text} is null or {text} < '!' and trim({text}) = '')"  # comparing is cheaper than trimming
