"""Reads a seed's file as the engine types it, with the line of each row."""

import csv
import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from breadcrumbs.declared.manifest import Node
from breadcrumbs.rows.recorded.workspace import Workspace
from breadcrumbs.rows.values import Value
from breadcrumbs.sql.text import Column, quote
from breadcrumbs.state.ledger.builds import Record

LINE = "breadcrumbs_line"


class SeedFile:
    """A seed's CSV file, read again to find the line of each row."""

    def __init__(self, workspace: Workspace, node: Node, record: Record) -> None:
        self.warehouse, self.record = workspace.warehouse, record
        self.path = Path(workspace.directory, node.entry["original_file_path"])
        if not self.path.is_file():  # a package's
            self.path = Path(node.entry.get("root_path") or "", node.entry["original_file_path"])
        self._delimiter = node.config.get("delimiter") or ","

    @cached_property
    def _rows(self) -> list[list[str]]:
        """The header and each row, with its first line in front."""
        rows, line = [], 1
        with self.path.open(encoding="utf-8-sig", newline="") as file:
            for row in (reader := csv.reader(file, delimiter=self._delimiter)):
                rows += [[str(line), *row]] if row else []
                line = reader.line_num + 1
        return rows

    @property
    def has_its_columns(self) -> bool:
        return bool(self._rows) and len(self._rows[0]) == 1 + len(self.record.columns)

    @contextmanager
    def staged(self) -> Iterator[tuple[Callable[[], str], list[Column]]]:
        """Gives what makes a table expression for the texts, and the columns that a cast reads whole.

        dbt reads more spellings of dates and numbers than a cast does.
        """
        import pyarrow as pa

        columns = self.record.columns
        names = [LINE, *(column.name for column in columns)]
        texts = [
            pa.array([row[n] if n < len(row) else None for row in self._rows[1:]], pa.string())
            for n in range(len(names))
        ]
        with self.warehouse.staged(pa.table(texts, names).to_reader) as scan:
            unread = (f"count({_blank_as_null(c)}) - count({typed(c)}) as c{n}" for n, c in enumerate(columns))
            [misses] = self.warehouse.query(f"select {', '.join(unread)} from {scan()} as f")
            yield scan, [column for column, missed in zip(columns, misses.values(), strict=True) if not missed]

    def line_finder(self) -> Callable[[Sequence[Value], int], int | None]:
        """Gives what finds the line of a row's nth copy. It finds none if the file is not the one that was loaded."""
        loaded = next(iter(self.record.verified_for), "").rpartition("@")[2]
        is_loaded = (
            loaded and self.path.is_file() and hashlib.sha256(self.path.read_bytes()).hexdigest().startswith(loaded)
        )
        lines: dict[tuple[str | None, ...], list[int]] = defaultdict(list)
        places: list[int] = []
        if is_loaded and self.has_its_columns:
            with self.staged() as (scan, columns):
                places = [self.record.columns.index(column) for column in columns]
                items = "".join(f", cast({typed(c)} as varchar) as c{n}" for n, c in enumerate(columns))
                for row in self.warehouse.query(
                    f"select cast({LINE} as bigint) as line{items} from {scan()} as f order by 1"
                ):
                    line, *texts = row.values()
                    lines[tuple(texts)].append(line)

        def line_of(values: Sequence[Value], copy: int) -> int | None:
            alike = lines.get(tuple((values[at].text or "").strip(" ") or None for at in places), [])
            is_certain = len(places) == len(values) or len(alike) == 1
            return alike[copy] if is_certain and copy < len(alike) else None

        return line_of


def _blank_as_null(column: Column) -> str:
    text = f"trim(cast({quote(column.name)} as varchar))"
    return f"(case when lower({text}) not in ('', 'null') then {text} end)"


def typed(column: Column) -> str:
    return f"try_cast({_blank_as_null(column)} as {column.type})"
