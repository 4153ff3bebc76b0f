"""Decides where each side of a review gets a table: as it is stored, built once for both, or built on its own."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from breadcrumbs.declared.options import holds_history, may_drift
from breadcrumbs.review.ground import Ground
from breadcrumbs.review.sides import Side
from breadcrumbs.runs.compare.drift import NO_DRIFT
from breadcrumbs.state.catalog.code import OVERWRITTEN
from breadcrumbs.state.ledger.builds import Record


@dataclass
class Plan:
    """The two sides, and what is known so far of where they part."""

    ground: Ground
    before: Side
    after: Side
    apart: set[str] = field(default_factory=set)  # each side has its own table of these, and both share any other
    undecided: set[str] = field(default_factory=set)  # an edit may yet turn out to reach these
    moved: set[str] = field(default_factory=set)  # sources that are no longer as the ground's models read them

    def downstream(self, names: Iterable[str]) -> list[str]:
        """Lists these, and all that either side builds from them."""
        reached, count = set(names), -1
        while count != len(reached):
            count = len(reached)
            for side in (self.before, self.after):
                for name, inputs in side.inputs.items():
                    reached |= {name} if reached.intersection(inputs) else set()
        return [name for name in {**self.after.inputs, **self.before.inputs} if name in reached]

    def owner(self, side: Side, name: str) -> Side:
        """Gives the side that has, or is to build, the table which this one reads."""
        return side if name in self.apart or name not in self.after.inputs else self.after

    def table(self, side: Side, name: str) -> Record | None:
        return self.owner(side, name).tables.get(name)

    def wanted(self, names: Mapping[Side, Collection[str]]) -> tuple[dict[Side, list[str]], dict[Side, list[str]]]:
        """Finds what each side lacks for these: first the stored tables that will do, then what it must build."""
        readable = {side: self.readable(side) for side in (self.before, self.after)}
        stored: dict[Side, list[str]] = {self.after: [], self.before: []}
        due: dict[Side, list[str]] = {self.after: [], self.before: []}
        asked = {(self.owner(side, name), name) for side in names for name in names[side]}
        for side in (self.before, self.after):
            for name in reversed(side.inputs):
                if (side, name) not in asked or name in side.tables:
                    continue
                if name in readable[side] or (name not in self.apart and name in readable[self.before]):
                    stored[side].append(name)
                else:
                    due[side].insert(0, name)
                    asked |= {(self.owner(side, read), read) for read in side.inputs[name]}
        return stored, due

    def readable(self, side: Side) -> set[str]:
        """Names the stored tables that hold what this side would build, and that stand still while it reads them."""
        fresh: set[str] = set()
        live: set[str] = set()
        for name, inputs in side.inputs.items():
            if name not in side.as_stored or name in self.moved:
                continue
            record = self.ground.tables[name]
            if record.kind == "source":
                fresh.add(name)
                live |= set() if record.contract or self.ground.close else {name}
            elif self._enters_as_it_stands(side, name) or (
                self.ground.is_sound(name) and fresh.issuperset(inputs) and self._can_be_compared(side, record)
            ):
                fresh.add(name)
                live |= {name} if record.is_view and live.intersection(inputs) else set()
        return fresh - live

    def _enters_as_it_stands(self, side: Side, name: str) -> bool:
        """Whether both sides read it, and no build could give its rows again."""
        node = side.nodes.get(name)
        return name not in self.apart and node is not None and holds_history(node) and not may_drift(node)

    def _can_be_compared(self, side: Side, record: Record) -> bool:
        """Whether a stored table differs from a new build of the other side's by nothing but code."""
        if record.name not in self.apart or record.kind == "snapshot":
            return True
        if record.materialized == "incremental" and (record.drift != NO_DRIFT or record.unmerged):
            return False
        node = side.nodes.get(record.name)
        is_written_to = OVERWRITTEN in record.code or (node and node.id in side.project.survey.hook_targets)
        return not (is_written_to or record.unrepeatable)
