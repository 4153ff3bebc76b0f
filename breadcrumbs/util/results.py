"""Defines what the Python interface returns: results, lists of rows, and pages of longer lists."""

import dataclasses
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from operator import index
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args, get_origin

from breadcrumbs.util import notebook
from breadcrumbs.util.jsontext import plain

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

Row = TypeVar("Row")
Source = Callable[[int, int | None], Iterable[Row]]  # gives the rows from an offset, or all of them for no limit


class IncompleteWarning(UserWarning):
    """A frame was made from an answer with gaps, which the frame itself cannot show."""


class Table(Generic[Row]):
    """Rows that can be made into a frame."""

    columns: Sequence[str] = ()  # where the rows cannot say them, as when there are none
    gaps: Sequence[object] = ()  # those of the answer that the rows belong to
    keeps_nested = False  # lists and structs stay as they are, and do not become JSON

    def all(self) -> list[Row]:
        """Gives every row."""
        raise NotImplementedError

    def to_arrow(self, *, trace: bool = False) -> "pa.Table":
        """Gives every row as an Arrow table. Keys are JSON, and a column of mixed types is text.

        Capsules are left out unless `trace` is true. It warns if the answer has gaps.
        """
        from breadcrumbs.util.frames import arrow_table

        if self.gaps:
            said = f"These rows are of an incomplete answer. Its first gap: {notebook.text(self.gaps[0])}"
            warnings.warn(said, IncompleteWarning, stacklevel=2)
        return arrow_table(self.columns, records(self.all()), trace=trace, keeps_nested=self.keeps_nested)

    def to_pandas(self, *, trace: bool = False) -> "pd.DataFrame":
        """Gives `to_arrow` as a pandas frame. Its columns are Arrow's, so decimals stay exact."""
        import pandas as pd

        return self.to_arrow(trace=trace).to_pandas(types_mapper=pd.ArrowDtype)


class Rows(list[Row], Table[Row]):
    """A list of rows that is all in memory."""

    def __init__(self, rows: Iterable[Row] = (), of: type | Sequence[str] = ()) -> None:
        super().__init__(rows)
        self.columns = _columns(of)

    def all(self) -> list[Row]:
        return list(self)

    def to_dict(self) -> list[Any]:
        """Gives the rows as the command's `--json` prints them."""
        return plain(self)

    def _repr_html_(self) -> str:
        return notebook.table(self.columns, records(self[: notebook.MOST_ROWS]), len(self))


@dataclasses.dataclass
class Page(Table[Row]):
    """A part of a list that may be long. `count` is exact, or None where it cannot be known.

    The other rows are read from the warehouse when they are first wanted. If the answer has changed by then, that
    raises `Rebuilt`, so rows of two answers are never mixed.
    """

    count: int | None
    offset: int
    page: list[Row]

    def __post_init__(self) -> None:
        self.source: Source[Row] = lambda offset, limit: self.page
        self._all = self.page if len(self.page) == (self.count or 0) else None

    def all(self) -> list[Row]:
        if self._all is None:
            self._all = list(self.source(0, None))
        return list(self._all)

    def part(self, offset: int, limit: int) -> list[Row]:
        """Gives up to `limit` rows from another offset."""
        return list(self.source(max(index(offset), 0), max(index(limit), 1)))

    def __iter__(self) -> Iterator[Row]:
        return iter(self.all())

    def to_dict(self) -> dict[str, Any]:
        """Gives the count and the page as the command's `--json` prints them."""
        return plain(self)

    def _repr_html_(self) -> str:
        return notebook.table(self.columns, records(self.page[: notebook.MOST_ROWS]), self.count)


class Result:
    """The answer of a command, as a dataclass whose fields are the keys of its JSON."""

    def __post_init__(self) -> None:
        gaps = getattr(self, "gaps", ()) or ["see `complete`"] * (getattr(self, "complete", None) is False)
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if get_origin(field.type) is Rows and type(value) is list:
                object.__setattr__(self, field.name, value := Rows(value))
            if isinstance(value, Table):
                value.columns = value.columns or _columns(next(iter(get_args(field.type)), ()))
                value.gaps = () if field.name == "gaps" else gaps

    def to_dict(self) -> dict[str, Any]:
        """Gives the result as the command's `--json` prints it."""
        return plain(self)

    def _repr_html_(self) -> str:
        return notebook.fields(type(self).__name__, records([self])[0])


def records(rows: Iterable[Any]) -> list[Mapping[str, Any]]:
    """Gives each mapping or dataclass as its values by name."""
    return [
        row if isinstance(row, Mapping) else {name: getattr(row, name) for name in _columns(type(row))} for row in rows
    ]


def _columns(of: Any) -> Sequence[str]:
    if dataclasses.is_dataclass(of):
        return [field.name for field in dataclasses.fields(of)]
    return of if isinstance(of, list | tuple) else ()
