"""Decides which rows are trailers or totals, where the contract does not describe them.

A word alone decides nothing. A row is one if it could not be a record and is labelled as one, or if it is labelled and
its figures are the count or the sums of the records. If it may be either, it goes to quarantine and the file is held.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal

from breadcrumbs.deliveries.staging.glance import MOST_LABELLED, Glance
from breadcrumbs.deliveries.trailers import words
from breadcrumbs.deliveries.trailers.findings import RECORDS, SETTING, Trailers, wrong_count, wrong_total
from breadcrumbs.deliveries.trailers.rows import WORD, Described, Describer, Figure
from breadcrumbs.deliveries.trailers.sums import Between, Summer, Sums, agrees
from breadcrumbs.state.history.contract import Contract, DeclaredColumn
from breadcrumbs.state.history.types import digits, is_numeric

HABIT = 3  # deliveries in a row
Verdict = Literal["record", "trailer", "doubt"]


@dataclass
class Match:
    """How a row's figures agree with some of the records."""

    records: Sums
    is_whole: bool  # they are all of the file's
    agreed: dict[str, Decimal] = field(default_factory=dict)  # by column, or the count
    addends: int = 0  # in the longest sum that agrees
    others: list[Figure] = field(default_factory=list)  # that are no count or sum of them

    @property
    def has_sum(self) -> bool:
        return bool(self.agreed.keys() - {RECORDS})

    def proves(self, row: Described) -> bool:
        """Whether a figure is what the row's label says that it is."""
        return self.has_sum or (RECORDS in self.agreed and row.counts)


def recognise(contract: Contract, glances: Mapping[str, Glance], sums: Summer, before: int) -> Trailers:
    """Finds a delivery's trailers. `before` is how many of the latest deliveries in a row had one."""
    found = _find(contract, glances, sums, is_usual=before > 0)
    if before and glances and not (found.closes or found.doubted):
        found.notes.append("it has no trailer or total row, and the delivery before it had one")
        if before >= HABIT:
            found.missing = f"the last {before:,} deliveries had a trailer, and this has none; it may be cut short"
    return found


def _find(contract: Contract, glances: Mapping[str, Glance], sums: Summer, *, is_usual: bool) -> Trailers:
    found = Trailers()
    rows = {name: Describer(contract, name, one).candidates() if one.last else [] for name, one in glances.items()}
    rows = {name: [row for row in some if _is_worth_adding_up(row)] for name, some in rows.items()}
    if not any(rows.values()):
        return found
    standing = {one.slot for some in rows.values() for row in some if row.words for one in row.figures}
    columns = [
        one
        for one in contract.columns
        if one not in contract.key_fields and (is_numeric(one.type) or (one.type == "varchar" and one.slot in standing))
    ]
    between = sums({name: [row.row.line for row in some] for name, some in rows.items()}, columns)
    weighing = Weighing(columns, between, [row for some in rows.values() for row in some])
    for name, some in rows.items():
        # Two rows that each add up those above them are no chance, even if a group has one record.
        verdicts = list(weighing.verdicts(name, some, has_totals=True))
        if sum(verdict == "trailer" and match.has_sum for _, verdict, match in verdicts) < 2:
            verdicts = list(weighing.verdicts(name, some, has_totals=False, is_usual=is_usual))
        for row, verdict, match in verdicts:
            weighing.enter(found, row, verdict, match)
        if len(glances[name].labelled) == MOST_LABELLED and (name in found.lines or name in found.doubted):
            found.doubts.insert(0, f"{name} has over {MOST_LABELLED:,} total rows, and the rest were taken for records")
    return found


def _is_worth_adding_up(row: Described) -> bool:
    if row.words or row.may_be_remark or row.is_rule or (row.says_all and row.figures):
        return True
    return row.is_last and bool(row.figures) and (row.is_bare or _is_named(row) or not row.details)


def _is_named(row: Described) -> bool:
    """Whether all that it has beside figures is a word, which may be a label in a language that is not listed."""
    text = row.details[0] if len(row.details) == 1 else ""
    return bool(WORD.search(text)) and not any(map(str.isdigit, text)) and (len(text) > 2 or not text.isascii())


def _is_long(value: Decimal) -> bool:
    """Whether it has too many digits to agree by chance."""
    return len(value.normalize().as_tuple().digits) > 2


class Weighing:
    """Holds the rows that may be trailers against the sums of the records."""

    def __init__(self, columns: Sequence[DeclaredColumn], between: Between, rows: Sequence[Described]) -> None:
        self.columns, self.between = {one.slot: one for one in columns}, between
        apart = {(row.file, row.row.line, True) for row in rows if row.words or row.may_be_remark or row.is_rule}
        self.in_file: dict[str, Sums] = {}
        for place, sums in between.items():
            if place not in apart:
                self.in_file[place[0]] = self.in_file.get(place[0], Sums()) + sums
        self.in_all = sum(self.in_file.values(), Sums())

    def verdicts(
        self, file: str, rows: Sequence[Described], *, has_totals: bool, is_usual: bool = False
    ) -> Iterator[tuple[Described, Verdict, Match]]:
        above = in_group = Sums()
        has_ended = False
        for row in rows:
            before, own = (self.between.get((file, row.row.line, is_own), Sums()) for is_own in (False, True))
            above, in_group = above + before, in_group + before
            scopes = [(above, row.is_last), (in_group, False)]
            if row.words:  # a total may stand above its records, or in the last of several parts
                scopes += [(self.in_all, False)] if row.is_last else [(self.in_file.get(file, Sums()), True)]
            matches = (self._match(row, *scope) for scope in scopes if scope[0].count or scope[0] is above)
            match = max(matches, key=lambda one: (one.has_sum or row.counts) * len(one.agreed))
            verdict = _verdict(row, match, could_be_record=own.keyed > 0, has_totals=has_totals, is_usual=is_usual)
            if verdict == "record" and self._is_half(row, above if row.is_last else self.in_file.get(file, Sums())):
                verdict = "doubt"
            if has_ended and row.may_be_remark and not row.figures and (row.is_bare or row.is_remark):
                verdict = "trailer"
            if verdict == "record":
                above, in_group = above + own, in_group + own
            elif row.is_rule:
                yield row, verdict, Match(above, is_whole=False)
            else:
                in_group, has_ended = Sums(), has_ended or (verdict == "trailer" and row.is_last and bool(match.agreed))
                yield row, verdict, match

    def _is_half(self, row: Described, records: Sums) -> bool:
        """Whether the rows hold its figure twice: as records and subtotals above it, or as itself and those below."""
        if row.words or not (row.says_all or (row.is_last and _is_named(row))):
            return False
        return any(
            (row.says_all or _is_long(value))
            and records.addends.get(one.slot, 0) > 2 + row.is_last
            and agrees(self.columns[one.slot], records.totals[one.slot], [2 * value])
            for one in row.figures
            if one.slot in self.columns
            for value in one.values
            if value
        )

    def _match(self, row: Described, records: Sums, is_whole: bool) -> Match:
        match = Match(records, is_whole)
        for figure in row.figures:
            is_placed = figure.slot in self.columns and not row.counts
            is_count = records.count in figure.values and RECORDS not in match.agreed and bool(row.words)
            slots = [figure.slot] if figure.slot and is_placed else list(self.columns)
            found = {slot: self._as_sum(figure, slot, records, is_placed=is_placed) for slot in slots}
            sums = {slot: value for slot, value in found.items() if value is not None}
            slot = next((slot for slot in sums if self.columns[slot].name not in match.agreed), None)
            if is_count and (row.counts or not slot):
                match.agreed[RECORDS] = Decimal(records.count)
            elif slot:
                match.agreed[self.columns[slot].name] = sums[slot]
                match.addends = max(match.addends, records.addends.get(slot, 0))
            elif not sums:
                match.others.append(figure)
        return match

    def _as_sum(self, figure: Figure, slot: str, records: Sums, *, is_placed: bool) -> Decimal | None:
        """Gives the figure's value that is the sum of a column, if it has one."""
        column, values = self.columns[slot], set(figure.values)
        if not is_placed and figure.text.isdigit() and figure.text.startswith("0"):  # a fixed width has no decimal mark
            values |= {one.scaleb(-(digits(column.type) or (0, 0))[1]) for one in values}
        has_values = records.addends.get(slot) or is_placed or not records.count
        total = records.totals.get(slot, Decimal(0))
        return next((value for value in sorted(values) if has_values and agrees(column, total, [value])), None)

    def enter(self, found: Trailers, row: Described, verdict: Verdict, match: Match) -> None:
        where = f"line {row.row.line} of {row.file}"
        if verdict == "doubt":
            found.doubted.setdefault(row.file, []).append(row.row.line)
            told = self._fault(row, match, "it", is_quoted=False)[1] if match.others else ""
            found.doubts.append(
                f"{where} may be a record, or a trailer or total row{told and f' ({told})'}, and is in quarantine; "
                f"{SETTING}"
            )
            return
        is_closing = not row.is_rule and (row.is_last or match.is_whole)
        found.add(row.file, row.row.line, list(match.agreed), is_closing=is_closing)
        for name, value in match.agreed.items() if match.is_whole or match.records == self.in_all else ():
            for file in [row.file] if match.is_whole else self.in_file:
                found.vouch(file, name, value if file == row.file else 0)
        if match.others and row.words:
            is_count, told = self._fault(row, match, where, is_quoted=True)
            faults = (
                found.doubts
                if match.agreed or row.is_remark
                else found.wrong_counts
                if is_count
                else found.wrong_totals
            )
            faults.append(f"{told}. If the file is whole, {SETTING}")

    def _fault(self, row: Described, match: Match, where: str, *, is_quoted: bool) -> tuple[bool, str]:
        """Says whether a figure disagrees with the count, and how it disagrees. A record's is never quoted."""
        figure, records = match.others[0], match.records
        is_hidden = not is_quoted or any(one.pii for one in self.columns.values())
        stated = "otherwise" if is_hidden else figure.text
        is_whole_number = any(one == one.to_integral_value() and "." not in str(one) for one in figure.values)
        if row.counts and is_whole_number and RECORDS not in match.agreed:
            return True, wrong_count(records.count, stated, where)
        unchecked = [slot for slot, one in self.columns.items() if one.name not in match.agreed]
        slot = figure.slot if figure.slot in unchecked else unchecked[0] if len(unchecked) == 1 else None
        if slot is None:
            return False, f"{where} has a figure that is neither the count of the records nor a declared column's sum"
        return False, wrong_total(self.columns[slot], records.totals.get(slot, Decimal(0)), stated, where)


def _verdict(row: Described, match: Match, *, could_be_record: bool, has_totals: bool, is_usual: bool) -> Verdict:
    """`could_be_record` says that it has the file's shape and a key. A `record` that has not is in quarantine."""
    if row.is_rule or (row.is_remark and not match.has_sum):
        return "trailer"
    if not row.words:
        return _of_unlabelled(row, match, could_be_record=could_be_record, is_usual=is_usual)
    if row.is_letter:
        is_all_agreed = bool(match.agreed) and not (match.others or row.details)
        if is_all_agreed and match.has_sum and RECORDS in match.agreed:
            return "trailer"
        return "doubt" if could_be_record and (is_all_agreed or match.addends > 1) else "record"
    if not could_be_record:
        return _of_misfit(row, match)
    if row.details:
        is_suspect = match.addends > 1 or (row.is_ending and row.counts and row.is_shouted)
        return "doubt" if is_suspect else "record"
    return _of_lookalike(row, match, has_totals=has_totals, is_usual=is_usual)


def _of_misfit(row: Described, match: Match) -> Verdict:
    """Judges a labelled row that has the wrong shape or no key, as a damaged record may have too."""
    if match.proves(row) and (match.addends > 1 or not row.details or row.counts):
        return "trailer"
    if row.details and not (row.is_ending and row.counts and row.is_shouted):
        return "record"
    return "trailer" if row.is_ending else "doubt" if row.is_only_label else "record"


def _of_lookalike(row: Described, match: Match, *, has_totals: bool, is_usual: bool) -> Verdict:
    """Judges a row of a label and figures that would load as a record."""
    is_announced = row.counts and row.is_shouted
    if match.proves(row) and not match.others:
        is_no_chance = match.addends > 1 or is_usual or is_announced or (row.counts and match.records.count > 1)
        if row.is_bare or (has_totals and match.has_sum) or (row.is_ending and is_no_chance):
            return "trailer"
        return "doubt" if match.addends > 1 or row.is_ending or is_announced else "record"
    if row.is_ending and not row.figures:
        is_lone = sum(bool(text.strip()) for text in row.row.fields) == 1
        is_sure = is_announced if is_lone and len(row.words) == 1 else row.is_bare or is_lone
        return "trailer" if is_sure else "doubt"
    if row.is_only_label:
        is_name = len(row.words) == 1 and row.words <= words.NAMES
        return "doubt" if row.is_last or row.is_bare or has_totals or not is_name else "record"
    return "doubt" if has_totals or (row.is_last and row.is_bare) or match.addends > 1 else "record"


def _of_unlabelled(row: Described, match: Match, *, could_be_record: bool, is_usual: bool) -> Verdict:
    """Judges the last row by arithmetic alone, which small numbers may satisfy by chance."""
    if match.has_sum and match.is_whole:
        # A row that repeats the only record may as well be one that lost its key.
        is_proven = match.addends > (0 if is_usual and not row.row.is_broken else 1)
        if is_proven and not (could_be_record or match.others or row.details):
            return "trailer"
        is_long = any(map(_is_long, match.agreed.values()))
        is_unlike = _is_named(row) or row.is_bare or not row.details
        is_small_and_odd = not match.others and (match.addends > 2 or (row.is_bare and _is_named(row)))
        if match.addends > 1 and (row.says_all or (is_unlike and (is_long or is_small_and_odd))):
            return "doubt" if could_be_record or match.others else "trailer"  # beside sums it may have an average
    return "doubt" if row.may_be_remark and could_be_record else "record"
