"""Defines what a user may write under a source's `meta.breadcrumbs`. The descriptions are the manual's reference."""

import codecs
import datetime as dt
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from breadcrumbs.declared.settings import Names, Strict

Share = Annotated[float, Field(ge=0, le=1)]
Days = Annotated[int, Field(ge=0, le=100_000)]
LineageField = Literal["source_path", "loaded_at", "run_id", "domain", "system"]


class Formerly(Strict):
    """A column's earlier name, in its `meta`. History carries over, and the old header is still accepted."""

    name: str = Field(description="The earlier name. `formerly: old_name` is short for this alone.")
    until: dt.date | None = Field(None, description="The last reporting date on which the old header is accepted.")


class Objectives(Strict):
    """How fresh, clean, large and filled a dataset should be."""

    fresh_days: Days | None = Field(None, description="The most days since the date of the delivery in force.")
    min_good: Share | None = Field(None, description="The least share of good records among good and quarantined.")
    min_rows: int | None = Field(None, description="The fewest rows that the dataset may have.")
    filled: dict[str, Share] = Field(
        default_factory=dict, description="By column, the least share of rows with a value, as in `{name: 0.95}`."
    )


class Lineage(Strict):
    """The lineage columns that a dataset's rows get."""

    columns: dict[LineageField, str | Literal[False]] = Field(
        default_factory=dict,
        description="Renames a column or turns it off, as in `{source_path: origin, domain: false}`.",
    )
    run_id: Literal["pipeline", "step"] = Field(
        "pipeline", description="What `_run_id` holds: the id of the whole run, or with `step` that of this load."
    )
    domain: str | None = Field(None, description="The value of `_domain`.")
    system: str | None = Field(None, description="The value of `_system`.")
    upstream_prefix: str | None = Field(
        None, description="Keeps a file's own lineage columns. With `upstream`, its `_run_id` is `upstream_run_id`."
    )


class FromTable(Strict):
    """A table in the warehouse from which deliveries are read, in place of files."""

    table: str = Field(pattern=r"^[^.]+\.[^.]+(\.[^.]+)?$", description="`schema.table`, or `catalog.schema.table`.")
    date_column: str = Field(description="The column that has the reporting date.")
    delivery_column: str = Field(
        description="The column that has the delivery's id. Each pair of date and id is a delivery: write its rows "
        "in one commit."
    )
    purged_after_days: Days | None = Field(
        None,
        description="Rows that leave a delivery dated this many days ago or more were purged. History keeps them, "
        "and ignores that delivery while it is short of rows.",
    )


class Trailer(Strict):
    """The rows with which a sender ends every file."""

    lines: Names = Field(
        min_length=1,
        description="Each row as it is written, as in `TRL,{},{rows},{amount}`. `{rows}` is the count of records, a "
        "column's name is its total, and `{}` is anything. `{rows:6}` is six characters wide. A comma stands for "
        "any delimiter, and for the gap between cells.",
    )
    also_counts: int = Field(
        0, ge=0, description="How many rows `{rows}` counts that are not records: 2 for a header and the trailer."
    )
    implied_decimals: int = Field(
        0, ge=0, le=38, description="The decimals of a total that has no decimal mark: with 2, `3000` is 30.00."
    )


class Terms(Strict):
    """A contract's settings, apart from its columns."""

    key: Names = Field(
        min_length=1,
        description="The columns that identify a record. A source that has a `key` has a contract. It cannot change "
        "once a delivery is loaded.",
    )
    mode: Literal["snapshot", "changes"] = Field(
        "snapshot",
        description="`snapshot`: each delivery is the whole dataset. `changes`: it holds upserts and flagged deletes. "
        "It cannot change once a delivery is loaded.",
    )
    tag_prefix: str = Field(
        "", pattern=r"^[\w.-]*$", description="Goes before a tag's date: `v` gives `refdata.country@v2025-10-01#1`."
    )
    allow_empty_key: bool = Field(False, description="Whether a part of the key may be empty.")
    required: Names = Field((), description="Columns that may not be empty.")
    rules: dict[str, str] = Field(
        default_factory=dict,
        description="Named conditions on one record, in DuckDB's SQL on every engine. A record is quarantined where "
        "one is false, or where a cast in it fails. As with a SQL `check`, NULL passes: use `required`.",
    )
    filter: str | None = Field(
        None,
        description="A condition. Where it is false the record is counted as dropped. In `changes` mode its key then "
        "leaves the dataset.",
    )
    delete_column: str | None = Field(
        None, description="In `changes` mode, the column that flags a delete. By default `deleted`, if the file has it."
    )
    delete_values: Names = Field(
        (),
        description="The flags that mean a delete; all else is then an upsert. By default `true`, `yes`, `1`, `d`, "
        "`delete` and the like delete, `i`, `u`, `false` and the like upsert, and an unknown word is quarantined.",
    )
    order_by: Names = Field(
        (),
        description="In `changes` mode, the declared columns that order the changes to a key, or `line` for their "
        "place in the delivery, or both, as in `[changed_at, line]`. The last change wins. Columns also order "
        "changes across deliveries. Without it, records with one key and other values are all quarantined.",
    )

    max_quarantined: Share = Field(0.05, description="A delivery is held if a larger share of it is quarantined.")
    max_deleted: Share = Field(
        0.2,
        description="A delivery is held if it deletes a larger share of the keys on its date. In `snapshot` mode so "
        "is one with no records, unless this is 1.",
    )
    approval: Literal["required", "automatic"] = Field("automatic", description="`required` holds every delivery.")
    control: Literal["required", "optional"] = Field(
        "optional", description="`required` refuses a delivery with no count or total, in a control file or a trailer."
    )
    trailer: Trailer | Literal[False] | None = Field(
        None,
        description="The sender's own trailer, or just its `lines`. A file that lacks it is refused, and no other row "
        "is taken for one. With `false` every row is a record. By default trailers and total rows are recognised.",
    )
    objectives: Objectives | None = Field(
        None, description="Adds an asset check, whose score is the share of these objectives that is met."
    )
    expected: Any = Field(
        None,
        description="How recent a delivery a close needs: `daily`, `monthly`, a number of days, or `optional`. By "
        "default `objectives.fresh_days`, if that is set.",
    )

    delimiter: str | None = Field(
        None,
        pattern=r"^[\t\x01-\x08\x1c-\x21\x23-\x7e]$",
        description="One character. By default, whichever of comma, semicolon, tab and bar gives the declared headers.",
    )
    encoding: str = Field("utf-8", description="Such as `cp1252` or `utf-16`. Other bytes are refused, never guessed.")
    sheet: str | None = Field(None, description="A workbook's sheet. By default, the one with the declared headers.")
    null_values: Names = Field(
        (),
        description="Texts that stand for no value, such as `N/A` or `#REF!`. An empty field always does, and so do "
        "`NULL` and `\\N` outside text columns.",
    )
    date_format: str | None = Field(
        None,
        description="A format of `%Y %y %m %b %B %d %H %I %M %S %f %p %z`. For dates written as numbers, `excel` "
        "(`45292` is 1 January 2024), `excel1904`, `unix` or `unix_ms`, read to the millisecond. ISO is read too.",
    )
    timestamp_format: str | None = Field(None, description="The same for timestamps. By default `date_format`.")
    decimal_mark: Literal[".", ","] | None = Field(
        None, description="By default, what the file's numbers prove, or else what earlier deliveries have proved."
    )
    negative: Literal["credit", "debit"] | None = Field(
        None,
        description="Which of the amounts that end in `CR` and `DR` are negative. Without it both are quarantined.",
    )
    mixed_currencies: bool = Field(
        False,
        description="Whether one column's amounts may carry different currencies. The signs are not loaded, so set "
        "it only where another column names the currency.",
    )
    normalize_digits: bool = Field(
        False,
        description="Whether numbers and dates may have full-width, Arabic-Indic, Persian, Devanagari, Bengali or "
        "Thai digits.",
    )
    marker: str | None = Field(
        None, description="A folder of parts waits until it holds this file, such as `_SUCCESS`."
    )
    from_table: FromTable | None = Field(
        None,
        description="Reads deliveries from a table. No copy is kept, and `line` is a record's place in key order. "
        "Every look for new deliveries scans the table, so purge one that grows large.",
    )

    lineage: Lineage | None = Field(
        None,
        description="`true` adds `_source_path`, `_loaded_at`, `_run_id`, `_domain` and `_system` to `__scd2` and "
        "`__quarantine`. They describe the record that opened a version, and a change in them alone opens none.",
    )
    keep_files_days: Days | None = Field(
        None, description="Days from the load until its kept files are removed. Hashes stay. By default, never."
    )
    keep_quarantine_days: Days | None = Field(
        None,
        description="Days from the load until its quarantined records are removed. Counts stay. By default, never.",
    )

    @field_validator("trailer", mode="before")
    @classmethod
    def _lines_alone(cls, value: object) -> object:
        return {"lines": value} if isinstance(value, str | list) else value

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
