"""Decides what may leave the library. Which columns are personal is for `Builds.pii` to say."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, is_dataclass, replace
from functools import cached_property
from typing import Any

from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.engines import Warehouse
from breadcrumbs.errors import EngineError, UsageError
from breadcrumbs.masking.constants import ALL_HIDDEN, Constants, constants_of, masked_sql, without_constants
from breadcrumbs.sql.text import Relation
from breadcrumbs.state.catalog.builds import Builds, builds_behind
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.closes import Close
from breadcrumbs.util.results import Rows
from breadcrumbs.util.secrets import MASK, concealed, redacted

UNMASKABLE = "Personal values cannot be masked here"
WITHHELD = "the engine's words may quote personal data, so only --show-pii shows them"


class PredicateFailed(UsageError):
    """A `--where` failed on a stored row. The engine's message may quote that row's values."""

    def __init__(self, table: str, error: EngineError) -> None:
        super().__init__(f"--where cannot be run on {table}: {str(error).splitlines()[0]}")
        self.table = table


class Mask:
    """Hides personal values unless it is off, and secrets always."""

    def __init__(self, builds: Callable[[], Builds], *, is_on: bool = True) -> None:
        """Makes a mask. `builds` gives the ledger for showing, when that is first needed."""
        self._read_builds, self.is_on = builds, is_on

    @classmethod
    def of(cls, warehouse: Warehouse, manifest: Manifest, *, is_on: bool = True) -> "Mask":
        return cls(lambda: Builds.for_showing(warehouse, manifest), is_on=is_on)

    @cached_property
    def builds(self) -> Builds:
        return self._read_builds()

    def hides(self, is_personal: object) -> bool:
        return self.is_on and bool(is_personal)

    def value(self, value: object, is_personal: object) -> object:
        return MASK if self.hides(is_personal) else value

    def computed(self, value: object, model: str | None = None) -> object:
        """Hides the secrets in a value that no table stores, and that a model's SQL may have made from them."""
        return self.text(value, model) if isinstance(value, str) else value

    def row(self, values: Mapping[str, object], pii: Collection[str]) -> dict[str, object]:
        """Masks a row's personal columns, which `pii` names in lower case."""
        return {name: self.value(value, name.lower() in pii) for name, value in values.items()}

    def columns(self, record: Record, builds: Builds | None = None) -> frozenset[str]:
        """Gives a table's columns to hide, in lower case."""
        return (builds or self.builds).pii(record) if self.is_on else frozenset()

    def hides_records(self, dataset: str) -> bool:
        """Says whether to hide a dataset's broken records whole, since a personal value may be anywhere in one."""
        return self.hides(self.builds.pii_of_dataset(dataset))

    def text(self, text: str, model: str | None = None) -> str:
        return redacted(text, (value for one in self.builds if model in (None, one.name) for value in one.secrets))

    def error(self, error: EngineError) -> str:
        """Gives the first line of an engine's message, unless it may quote a personal value."""
        return WITHHELD if self.hides(self.builds.has_pii) else self.text(str(error).partition("\n")[0])

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Words afresh the errors that may quote a value."""
        try:
            yield
        except PredicateFailed as error:
            said = f"--where cannot be run on {error.table}: it fails on a stored value, as when text is compared "
            raise UsageError(
                f"{said}with a number." if self.hides(self.builds.has_pii) else self.text(str(error))
            ) from None
        except EngineError as error:
            said = f"The warehouse refused a query: {WITHHELD}."
            raise EngineError(said if self.hides(self.builds.has_pii) else self.text(str(error))) from None

    def sql(self, record: Record, builds: Builds | None = None) -> str | None:
        """Gives a model's SQL as it may be shown, or None if it may not."""
        builds = builds or self.builds
        if not self.is_on:
            return record.sql and concealed(record.sql, record.secrets, builds.dialect)
        # The Jinja of an incremental model may have copied a value from its own table, as a watermark.
        is_withheld = (record.keeps_history and builds.pii(record)) or builds.why_unmaskable(record)
        return None if is_withheld else masked_sql(builds, record)

    def rewritten(self, sql: str, record: Record) -> str:
        """Gives SQL that was made from a model's, without that model's personal constants or secrets."""
        sql, dialect = concealed(sql, record.secrets, self.builds.dialect), self.builds.dialect
        if not (self.is_on and (constants := constants_of(self.builds, [record])).is_guarded):
            return sql
        return without_constants(sql, dialect, lambda text: text not in constants.personal) or MASK

    def condition(self, sql: str, dataset: str) -> str:
        """Gives a contract's filter as it may be shown."""
        return ALL_HIDDEN.in_step(sql) if self.hides_records(dataset) else sql

    def close(self, entry: Close, catalog: str | None) -> Close:
        """Gives a close's entry with its SQL, and the columns that its checksums name, as they may be shown."""

        def shown(table: dict[str, Any]) -> dict[str, Any]:
            record = self.builds.get(Relation(entry.schema, table["table"], catalog))
            return table | {"sql": record and self.sql(record), "checksum": self.without_names(table["checksum"])}

        return replace(entry, tables=list(map(shown, entry.tables)))

    def constants(self, record: Record, builds: Builds | None = None) -> Constants:
        """Says which constants the capsules of a table's rows may show."""
        builds = builds or self.builds
        return constants_of(builds, builds_behind(builds, record) if self.is_on else ())

    def expression(self, text: str | None, is_personal: object) -> str | None:
        return ALL_HIDDEN.in_step(text) if text and self.hides(is_personal) else text

    def require(self, records: Iterable[Record], builds: Builds | None = None) -> None:
        """Refuses if personal values may be in the SQL of a model behind these, or in the names of its columns."""
        builds = builds or self.builds
        behind = {one.key: one for record in records if self.is_on for one in builds_behind(builds, record)}
        for record in behind.values():
            if why := builds.why_unmaskable(record):
                raise UsageError(f"{UNMASKABLE}: {why}. Only --show-pii shows it.")

    def without_names(self, value: Any) -> Any:
        """Hides, in any text within a result, the columns that may be named after personal values."""
        if not self._personal_names:
            return value
        if is_dataclass(value) and not isinstance(value, type):
            return replace(value, **{one.name: self.without_names(getattr(value, one.name)) for one in fields(value)})
        if isinstance(value, Mapping):
            return {self.without_names(key): self.without_names(item) for key, item in value.items()}
        if type(value) in (list, tuple, Rows):
            return type(value)(map(self.without_names, value))
        return self._personal_names.sub(MASK, value) if isinstance(value, str) else value

    @cached_property
    def _personal_names(self) -> re.Pattern[str] | None:
        names = set()
        for record in self.builds if self.hides(self.builds.has_pii) else ():
            if self.builds.why_unmaskable(record):
                known = {column.name.lower() for read in self.builds.inputs(record) for column in read.columns}
                names |= {column.name for column in record.columns if column.name.lower() not in known}
        listed = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        return re.compile(rf"(?<!\w)({listed})(?!\w)", re.IGNORECASE) if names else None
