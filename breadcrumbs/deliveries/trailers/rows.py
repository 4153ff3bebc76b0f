"""Describes a row by what it says, beside the records around it: a label, figures, and a record's own details."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from breadcrumbs.deliveries.staging.glance import FileRow, Glance
from breadcrumbs.deliveries.trailers import words
from breadcrumbs.deliveries.values import amounts, numbers
from breadcrumbs.state.history.contract import Contract
from breadcrumbs.state.history.types import is_numeric

LONGEST_ENDING = 12  # rows
WORD = re.compile(r"[^\W\d_]+")
DIGIT = re.compile(r"\d")
WHEN = re.compile(
    r"\d{4}[/.-]\d\d?[/.-]\d\d?(T\S*)?|\d\d?[/.-]\d\d?[/.-]\d{4}|\d+:\d\d(:\d\d)?|"
    r"(?<!\d)(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?(?![\d.,])"
)
FIGURE = re.compile(r"-?\d(?:[\d.,']*\d)?")
DECORATED = re.compile(r"[*=#~_/-]{2}|# |©")
CAPTIONED = re.compile(r"[^\W\d_][^:]{2,40}: +\S")
OF_A_GROUP = re.compile(r"(?i)(sub-? ?total\b|totals? (for|of) |totals? ?:)")
BALANCE = re.compile(r"(?i)((closing|ending|final|end|neuer) ?)?(balance|saldo|solde|kontostand):?")
NOTHING = re.compile(r"\W*|(?i:all|n/?a|null)")
OF_ALL = re.compile(r"(?i)\(?all\b.*")
RULE = re.compile(r"[-=_ ]+")
LABELS = words.TOTALS | words.COUNTS | words.ENDS
VOCABULARY = LABELS | words.FILLERS | {*amounts.CODES.lower().split("|")}


@dataclass(frozen=True)
class Figure:
    """A number in a row, with each value that its text could have."""

    text: str
    values: frozenset[Decimal]
    slot: str | None = None  # the column in which it stands


def figure(text: str, slot: str | None = None) -> Figure | None:
    """Reads a text that is one number.

    >>> sorted(map(str, figure("(1.200 €)").values))
    ['-1.200', '-1200']
    """
    number, sides = re.subn(rf" *(?:{amounts.EITHER_SIDE})$", "", re.sub(amounts.CURRENCY, "", text.strip()).strip())
    for pattern, tidy in amounts.TIDIED:
        number = re.sub(pattern, tidy, number)
    if len(number) > 60 or "e" in number.lower():
        return None
    marks = [mark for mark in ".," if re.fullmatch(numbers.shape(mark), number, re.ASCII)]
    signs = ["", "-"] if sides else ["-" if re.search("[(-]", number) else ""]
    digits = (re.sub(rf"[^\d{mark}]", "", number).replace(",", ".") for mark in marks)
    return Figure(text, frozenset(Decimal(sign + one) for one in digits for sign in signs), slot) if marks else None


@dataclass
class Described:
    """A row that may not be a record."""

    file: str
    row: FileRow
    is_last: bool = False  # no plain record follows it
    words: set[str] = field(default_factory=set)  # of its label
    is_only_label: bool = False  # `Grand total`, and not `Total Fitness`
    is_letter: bool = False  # its label is a `T` or the like, which could as well be a key
    is_shouted: bool = False  # its label is in capitals, or decorated
    figures: list[Figure] = field(default_factory=list)  # that could be checked
    details: list[str] = field(default_factory=list)  # what else it says that differs from record to record
    is_bare: bool = False  # it leaves empty a field that the records fill
    is_remark: bool = False  # a caption and its text, or the like, where no record has one
    may_be_remark: bool = False
    is_rule: bool = False  # a line of dashes, as under a header or above a total
    says_all: bool = False  # its key is a word such as `All`, or no word, or lacks the digits that the others have

    @property
    def is_ending(self) -> bool:
        return self.is_last and self.is_only_label

    @property
    def counts(self) -> bool:
        """Whether its label says that it is about the file as a whole, as a count is."""
        return bool(self.words & (words.COUNTS | words.ENDS))


class Describer:
    """Describes the rows of one file."""

    def __init__(self, contract: Contract, file: str, glance: Glance) -> None:
        self.file, self.glance = file, glance
        self.slots = {glance.places[one.slot]: one for one in contract.columns if one.slot in glance.places}
        self.keys = {glance.places[one.slot] for one in contract.key_fields}
        self.called = {row.line for row in glance.labelled}
        # The ending is the last row that looks like any record, and all that follows it.
        unusual = len(list(itertools.takewhile(lambda row: not self._is_plain(row), reversed(glance.last))))
        self.ending = glance.last[-min(unusual + 1, LONGEST_ENDING) :]
        # The very last may be a total in disguise, so it does not show what records are like.
        usual = glance.last[: -max(unusual, 1)] if unusual < LONGEST_ENDING else glance.last[:-1]
        self.records = [row.fields for row in usual if not row.is_broken and row.line not in self.called]

    def _is_plain(self, row: FileRow) -> bool:
        filled = [text for text in row.fields if text.strip()]
        is_lone = len(filled) == 1 and (len(row.fields) > 1 or DECORATED.match(filled[0]))
        is_keyed = not row.is_broken and all(row.fields[place].strip() for place in self.keys)
        is_apart = is_lone or row.line in self.called or _is_rule(row)
        return is_keyed and not (is_apart or _is_all_label(_words(filled[0])))

    def candidates(self) -> list[Described]:
        """Describes the file's first row, its ending, and the rows between that are called totals."""
        rows = {row.line: row for row in (*self.glance.first, *self.glance.labelled)}
        above = [rows[line] for line in sorted(rows) if line < self.ending[0].line]
        return [
            *(self._describe(row, is_last=False) for row in above),
            *(self._describe(row, is_last=True) for row in self.ending),
        ]

    def _others(self, place: int, row: FileRow) -> list[str]:
        return [fields[place].strip() for fields in self.records if fields is not row.fields and place < len(fields)]

    def _describe(self, row: FileRow, *, is_last: bool) -> Described:
        if _is_rule(row):
            return Described(self.file, row, is_last, is_rule=True)
        found = Described(self.file, row, is_last)
        filled = {place: text.strip() for place, text in enumerate(row.fields) if text.strip()}
        empty = (place for place in range(len(self.glance.headers)) if place not in filled)
        found.is_bare = row.is_broken or any((others := self._others(place, row)) and all(others) for place in empty)
        labels = {place: label for place, text in filled.items() if (label := self._label(place, text, row))}
        if not row.is_broken and not filled.keys() & self.slots.keys():  # an object of other names, in JSON
            names = (_words(self.glance.headers[place]) for place in filled if place < len(self.glance.headers))
            labels |= {-n: said for n, said in enumerate(names, 1) if said & LABELS}
        labels = labels if is_last or row.line in self.called else {}
        first = filled.get(0, "")
        if is_last and not labels and first.lower() in words.RECORD_TYPES and first not in self._others(0, row):
            others = self._others(0, row)
            is_among_words = first.isdigit() and bool(others) and not any(map(DIGIT.search, others))
            found.is_letter = first.isupper() or row.is_broken or is_among_words
            labels |= {0: {"trailer"}} if found.is_letter else {}
        found.words = set().union(*labels.values())
        is_of_a_group = any(OF_A_GROUP.match(filled.get(place, "")) for place in labels)
        found.is_only_label = bool(labels) and (found.words <= VOCABULARY or is_of_a_group)
        for place, text in filled.items():
            if place in labels:
                found.is_shouted |= text.isupper() or bool(DECORATED.match(text)) or not text[0].isalnum()
                found.figures += [] if found.is_letter else _figures_in(text, labels[place])
            else:
                self._sort(found, place, text)
        found.says_all = any(self._says_all(place, filled.get(place, ""), row) for place in {0, *self.keys})
        if filled and is_last:
            self._as_remark(found, min(filled), list(filled.values()))
        return found

    def _says_all(self, place: int, text: str, row: FileRow) -> bool:
        others, said = self._others(place, row), _words(text)
        if not text or DIGIT.search(text) or others.count(text) > 1:
            return False
        return not said or bool(said & words.WHOLES) or (bool(others) and all(map(DIGIT.search, others)))

    def _label(self, place: int, text: str, row: FileRow) -> set[str]:
        said, others = _words(text), self._others(place, row)
        is_record_type = place == 0 and (row.is_broken or (place not in self.keys and len(set(others)) == 1))
        if is_record_type and text.lower() in words.RECORD_TYPES and text not in others:
            return {"trailer"} if text.isalpha() or (not row.is_broken and len(others) > 2) else set()
        if re.fullmatch(r"\(1 row( affected)?\)", text):
            return {"rows"}
        is_label = said & words.TOTALS or _is_all_label(said)
        return said if is_label and not any(_words(other) == said for other in others) else set()

    def _sort(self, found: Described, place: int, text: str) -> None:
        """Takes a field for a figure, for a detail, or for neither."""
        column, others = None if found.row.is_broken else self.slots.get(place), set(self._others(place, found.row))
        is_summed = bool(column and is_numeric(column.type) and place not in self.keys)
        is_new_field = bool(found.words and others) and not (column or any(others))  # as `{"total": 30}` has
        is_own_layout = found.row.is_broken or (found.is_only_label and (found.counts or is_new_field))
        if WHEN.fullmatch(text) and not (is_summed and not is_own_layout):
            found.details += [] if is_own_layout or others == {text} else [text]
        elif (number := figure(text, column.slot if column else None)) and (is_own_layout or place not in self.keys):
            is_constant = others == {text} and not (is_summed or is_own_layout)
            found.figures += [number] if (column or is_own_layout) and not is_constant else []
        elif not (NOTHING.fullmatch(text) or (found.words and OF_ALL.fullmatch(text))) and others != {text}:
            found.details.append(text)

    def _as_remark(self, found: Described, place: int, texts: Sequence[str]) -> None:
        others, said = self._others(place, found.row), WORD.findall(texts[0].lower())
        is_lone = len(set(texts)) == 1 and (found.is_bare or len(self.glance.headers) == 1)
        if any(map(_is_worded_as_remark, others)) or found.is_only_label:
            return
        is_announced = DECORATED.match(texts[0]) or (said[:1] and said[0] in words.REMARKS)
        if _is_worded_as_remark(texts[0]) and (is_lone or (found.row.is_broken and is_announced)):
            found.is_remark, found.may_be_remark = found.is_bare, True
        is_wordy = len(said) >= 3 and all(len(WORD.findall(other)) < 3 for other in others)
        is_balance = any(
            BALANCE.fullmatch(text.strip()) and text.strip() not in self._others(at, found.row)
            for at, text in enumerate(found.row.fields)
        )
        if (is_lone and is_wordy and found.is_bare) or is_balance:
            # No record that was cut short has words where a number or a date belongs.
            is_misplaced = (
                place in self.slots and self.slots[place].type != "varchar" and not re.match(r"\W*\d", texts[0])
            )
            found.is_remark, found.may_be_remark = found.is_remark or is_misplaced, True


def _words(text: str) -> set[str]:
    return set(WORD.findall(text[:200].casefold()))


def _is_rule(row: FileRow) -> bool:
    """A lone `---` may be a value, where a file has one column."""
    marks = [text for text in row.fields if text.strip()]
    return len(marks) > 1 and all(map(RULE.fullmatch, marks)) and any(len(text.strip()) > 2 for text in marks)


def _is_all_label(said: set[str]) -> bool:
    return bool(said & LABELS) and said <= VOCABULARY


def _is_worded_as_remark(text: str) -> bool:
    first, _, rest = text.lower().partition(" ")
    return bool(DECORATED.match(text) or CAPTIONED.match(text) or (" " in rest and first in words.REMARKS))


def _figures_in(label: str, said: set[str]) -> list[Figure]:
    """Finds the figures in a label, as in `Total: 30.00` or `TRL000002`. That of `Total 2024` is none."""
    is_claim = said & words.COUNTS or (said & words.TOTALS and re.search(r"[:=]|\d[.,]\d", label))
    return [one for text in FIGURE.findall(WHEN.sub(" ", label)) if is_claim and (one := figure(text))]
