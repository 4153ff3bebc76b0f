"""Defines what a user may write under a source's `meta.breadcrumbs`. docs/contracts.md explains each setting."""

import codecs
import datetime as dt
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from breadcrumbs.declared.settings import Names, Strict

Share = Annotated[float, Field(ge=0, le=1)]
Days = Annotated[int, Field(ge=0, le=100_000)]
LineageField = Literal["source_path", "loaded_at", "run_id", "domain", "system"]


class Formerly(Strict):
    """A column's earlier header, and until when it is accepted."""

    name: str
    until: dt.date | None = None  # the last reporting date on which the old header is accepted


class Objectives(Strict):
    """How fresh, clean, large and filled a dataset should be."""

    fresh_days: Days | None = None
    min_good: Share | None = None
    min_rows: int | None = None
    filled: dict[str, Share] = Field(default_factory=dict)


class Lineage(Strict):
    """The lineage columns that a dataset's rows get."""

    columns: dict[LineageField, str | Literal[False]] = Field(default_factory=dict)
    run_id: Literal["pipeline", "step"] = "pipeline"
    domain: str | None = None
    system: str | None = None
    upstream_prefix: str | None = None


class FromTable(Strict):
    """A table in the warehouse from which deliveries are read, in place of files."""

    table: str = Field(pattern=r"^[^.]+\.[^.]+(\.[^.]+)?$")
    date_column: str
    delivery_column: str
    purged_after_days: Days | None = None  # from its date; rows that leave a delivery so old stay in history


class Terms(Strict):
    """A contract's settings, apart from its columns."""

    key: Names = Field(min_length=1)
    mode: Literal["snapshot", "changes"] = "snapshot"
    tag_prefix: str = Field("", pattern=r"^[\w.-]*$")
    allow_empty_key: bool = False
    required: Names = ()
    rules: dict[str, str] = Field(default_factory=dict)
    filter: str | None = None
    delete_column: str | None = None
    delete_values: Names = ()

    max_quarantined: Share = 0.05
    max_deleted: Share = 0.2
    approval: Literal["required", "automatic"] = "automatic"
    control: Literal["required", "optional"] = "optional"
    objectives: Objectives | None = None
    expected: Any = None  # read by closes

    delimiter: str | None = Field(None, pattern=r"^[\t\x01-\x08\x1c-\x21\x23-\x7e]$")
    encoding: str = "utf-8"
    sheet: str | None = None
    null_values: Names = ()
    date_format: str | None = None
    timestamp_format: str | None = None
    decimal_mark: Literal[".", ","] | None = None
    normalize_digits: bool = False
    marker: str | None = None  # a folder of parts is whole once this file is in it
    from_table: FromTable | None = None

    lineage: Lineage | None = None
    keep_files_days: Days | None = None
    keep_quarantine_days: Days | None = None

    @field_validator("lineage", mode="before")
    @classmethod
    def _switch(cls, value: object) -> object:
        return ({} if value else None) if isinstance(value, bool) else value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str) -> str:
        try:
            return codecs.lookup(value).name
        except LookupError as error:
            raise ValueError(str(error)) from None
