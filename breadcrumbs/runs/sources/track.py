"""Decides which tables are tracked and by which key, and captures them without ever stopping a build."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import Track, holds_history, is_in_place, model_options, source_options
from breadcrumbs.engines import TableVersion, Warehouse
from breadcrumbs.errors import EngineError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.compare.row_keys import declared_keys, first_key
from breadcrumbs.sql.text import Column, Relation
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.catalog.locations import external_location
from breadcrumbs.state.history.capture import Capturer, Look, Tracked
from breadcrumbs.state.history.keys import KeyMissing
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.journal import Journal

log = logging.getLogger(__name__)
ERASE_AGAIN = "Delete them there, then erase again."


def tracking(project: ParsedProject, node: Node) -> Track | None:
    """Gives how a node is tracked, or None. A contract or SCD2 columns give a source its past already."""
    if is_in_place(node):
        own = source_options(node).track
    elif holds_history(node):
        own = model_options(node).track
    else:
        return None
    if own is None:
        own = project.settings.track is True or node.id in project.survey.tracked
    return own if isinstance(own, Track) else Track() if own else None


class Tracker:
    """For one run."""

    def __init__(self, project: ParsedProject, warehouse: Warehouse, run_id: str) -> None:
        self.project, self.warehouse, self.run_id = project, warehouse, run_id
        self.compares = True  # where nothing may be written, to tell what a capture would find
        self.warn: Callable[[str], None] = lambda message: log.warning("Warning: %s", message)

    def look(
        self,
        node: Node,
        relation: Relation,
        columns: Sequence[Column],
        version: TableVersion | None,
        *,
        writes: bool = True,
        in_full: bool = False,
    ) -> Look | None:
        """Gives None for a table that is not tracked, or that the engine would not let us capture."""
        if tracking(self.project, node) is None:
            return None
        try:
            capturer = self.capturer(node, relation, columns, version)
            found = capturer.look(writes=writes, compares=self.compares)
            if writes and found.capture.blocked and found.capture.run_id == self.run_id:
                self.warn(f"{node.name} has rows of an erased subject, and its readers get them. {ERASE_AGAIN}")
            # Afterwards, so that whatever it finds is what a cursor or a fingerprint had missed.
            return capturer.look(in_full=True) if in_full and writes else found
        except KeyMissing as error:
            if writes:
                self.warn(f"{node.name} could not be captured, so this state of it is not kept. {error}")
            return None
        except EngineError as error:
            if writes:  # the engine's message may quote a value
                self.warn(f"{node.name} could not be captured, so this state of it is not kept ({_kind_of(error)}).")
            return None

    def with_capture(self, node: Node, record: Record, *, in_full: bool = False) -> Record:
        """Keeps the state of a tracked model, and gives its record with the place of that."""
        if tracking(self.project, node) is None:
            return record
        columns, version = (
            self.warehouse.describe(record.relation),
            self.warehouse.versions.table_version(record.relation),
        )
        look = self.look(node, record.relation, columns, version, in_full=in_full)
        return record.but(history=look.capture.dataset if look else "", captured=look.capture.position if look else 0)

    def captured_again(self, node: Node, old: Record, *, in_full: bool = False) -> Record:
        """Captures a model outside its build. If something else has written to it, its readers are then behind."""
        record, journal = self.with_capture(node, old, in_full=in_full), Journal.read(self.warehouse).captures
        if old.history and any(e.in_force and e.position > old.captured for e in journal.of(record.history)):
            return record.but(generation=f"{old.generation}+", previous="", drift=None, tests=record.tests.voided())
        return record

    def capturer(
        self, node: Node, relation: Relation, columns: Sequence[Column], version: TableVersion | None = None
    ) -> Capturer:
        track, is_source = tracking(self.project, node) or Track(), node.kind == "source"
        cursor = next(iter(first_key([[track.cursor or ""]], columns)), None)
        own = (source_options(node).fingerprint, version, external_location(node)) if is_source else (None, version)
        table = Tracked(node.name, relation, columns, self.key(node, relation, columns), cursor, *own)
        return Capturer(
            self.warehouse, replace(table, find_key=partial(self.key_of_readers, node, columns)), self.run_id
        )

    def key(self, node: Node, relation: Relation, columns: Sequence[Column]) -> tuple[str, ...]:
        """Chooses the key of a table's captures. One whose column has gone is passed over."""

        def candidates() -> Iterator[Sequence[str]]:
            own = (source_options(node) if node.kind == "source" else model_options(node)).track
            yield own.key if isinstance(own, Track) else ()
            if node.kind == "snapshot":  # whose `unique_key` has a row for each version
                yield [(node.config.get("snapshot_meta_column_names") or {}).get("dbt_scd_id") or "dbt_scd_id"]
            yield from declared_keys(self.project.manifest, node)
            if not external_location(node) and self.warehouse.exists(relation):
                yield self.warehouse.catalog.primary_key(relation)

        return first_key(candidates(), columns)

    def key_of_readers(self, node: Node, columns: Sequence[Column]) -> tuple[str, ...]:
        """Finds a source's key in the unique test of a staging model that keeps all its rows."""
        manifest = self.project.manifest
        readers = [one for one in manifest.built if one.id in manifest.tests and manifest.inputs(one) == [node]]
        builds = Builds.read(self.warehouse) if readers else Builds(self.warehouse.dialect)

        def candidates() -> Iterator[Sequence[str]]:
            for reader in readers:
                record = builds.get(reader.relation)
                edges = builds.edges(record) if record and record.sql and not record.keeps_history else None
                for key in declared_keys(manifest, reader) if edges and edges.complete and not edges.rows else ():
                    made_of = [edges.of(name.strip('"` ')) if edges else () for name in key]
                    if all([edge.subtype for edge in found] == ["IDENTITY"] for found in made_of):
                        yield [edge.column for found in made_of for edge in found]

        return first_key(candidates(), columns)

    def check_columns(self, node: Node, columns: Sequence[Column]) -> None:
        """Warns of a declared key or cursor that the table lacks."""
        track = tracking(self.project, node) or Track()
        named = [*track.key, *filter(None, [track.cursor])]
        if missing := [name for name in named if not first_key([[name]], columns)]:
            self.warn(f"{node.name} has no column {', '.join(missing)}, which `track` names. It is captured without.")


def _kind_of(error: EngineError) -> str:
    return str(error).partition("\n")[0].partition(":")[0].partition('"')[0][:80].strip()
