"""Reads what a Delta table's log knows, and writes the statements that only Delta has."""

import datetime as dt
import re
from collections.abc import Sequence
from dataclasses import dataclass

from breadcrumbs.engines.base import Warehouse
from breadcrumbs.engines.core import Row
from breadcrumbs.engines.parts import TableVersion
from breadcrumbs.engines.spark import translation
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.text import Relation, literal, quote_all

# Operations that leave every row as it is. One that is not known here counts as a change.
UPKEEP = ("OPTIMIZE", "REORG", "VACUUM START", "VACUUM END", "SET TBLPROPERTIES", "UNSET TBLPROPERTIES")
# Those whose whole effect is in the change feed.
ROW_WRITES = ("WRITE", "MERGE", "UPDATE", "DELETE", "TRUNCATE", "STREAMING UPDATE", "COPY INTO")
RECENT = 50  # commits that are searched for the last change
# A commit that loses to another has written nothing, so it can be sent again.
CONFLICTS = ("[DELTA_CONCURRENT_", "[DELTA_METADATA_CHANGED", "[DELTA_PROTOCOL_CHANGED")
GONE = (
    *("FILE_NOT_EXIST", "FILE_NOT_FOUND", "FileNotFoundException", "DELTA_VERSION_NOT_FOUND"),
    *("DELTA_TRUNCATED_TRANSACTION_LOG", "DELTA_UNSUPPORTED_TIME_TRAVEL_BEYOND"),
)
COLUMN_MAPPING = "'delta.columnMapping.mode' = 'name'"
# For tables that grow by appends. The log keeps each file's least and greatest value of the first columns, which an
# erasure cannot reach: so only two, which are positions and ids.
APPENDED = "'delta.autoOptimize.autoCompact' = 'true', 'delta.dataSkippingNumIndexedCols' = '2'"
LOG_REMNANT = (
    "the logs of Delta tables, which hold each file's least and greatest values until delta.logRetentionDuration passes"
)


@dataclass(frozen=True)
class Commit:
    """One entry in a Delta table's history."""

    version: int
    at: dt.datetime
    operation: str


@dataclass(frozen=True)
class DeltaTable:
    """One Delta table, and what its log says."""

    warehouse: Warehouse
    relation: Relation
    detail: Row

    @classmethod
    def find(cls, warehouse: Warehouse, relation: Relation) -> "DeltaTable | None":
        """Gives None for a view, a table of another format, or one that is not there. Any other refusal is raised."""
        try:
            details = warehouse.run(f"describe detail {warehouse.name(relation)}")
        except EngineError as error:
            if translation.is_not_found(error) or _stores_nothing(warehouse, relation):
                return None
            raise
        return next((cls(warehouse, relation, detail) for detail in details if detail["format"] == "delta"), None)

    @property
    def name(self) -> str:
        return self.warehouse.name(self.relation)

    @property
    def mark(self) -> tuple[str, ...]:
        """Changes with each commit."""
        return tuple(str(self.detail[name]) for name in ("id", "lastModified", "numFiles", "sizeInBytes"))

    @property
    def maps_columns(self) -> bool:
        properties = str(self.detail["properties"]).replace(" ", "")
        return any(f'"delta.columnMapping.mode":"{mode}"' in properties for mode in ("name", "id"))

    @property
    def is_partitioned(self) -> bool:
        return str(self.detail["partitionColumns"]) != "[]"

    @property
    def constraints(self) -> list[str]:
        return re.findall(r'"delta\.constraints\.([^"]+)"', str(self.detail["properties"]))

    def commits(self, limit: int | None = None) -> list[Commit]:
        """Lists those that the log still has, newest first."""
        rows = self.warehouse.run(f"describe history {self.name}" + (f" limit {limit}" if limit else ""))
        instant = translation.decoder("timestamp")
        return [Commit(int(row["version"]), instant(str(row["timestamp"])), row["operation"]) for row in rows]

    def version(self, at: dt.datetime | None = None) -> TableVersion | None:
        commits = [commit for commit in self.commits() if commit.at <= at] if at else self.commits(RECENT)
        if not commits:
            return None
        changed = next((commit for commit in commits if commit.operation not in UPKEEP), commits[-1])
        return TableVersion(self.detail["id"], commits[0].version, changed.version)

    def change_feed(self, after: int, until: int, columns: Sequence[str], net: str) -> str | None:
        commits = [commit for commit in self.commits() if after < commit.version <= until]
        writes = [commit for commit in commits if commit.operation not in UPKEEP]
        if len(commits) != until - after or not writes or any(one.operation not in ROW_WRITES for one in writes):
            return None
        sign = "case when _change_type in ('insert', 'update_postimage') then 1 else -1 end"
        feed = f"table_changes({literal(self.name)}, {writes[-1].version}, {until})"
        return f"select {quote_all(columns)}, {sign} as {net} from {feed}"

    def purge(self) -> None:
        """Rewrites the files that hold deleted rows or dropped columns, and removes all but the current files."""
        if self.maps_columns or "deletionVectors" in str(self.detail.get("tableFeatures", "deletionVectors")):
            self.warehouse.run(f"reorg table {self.name} apply (purge)")
        self.warehouse.run(f"vacuum {self.name} retain 0 hours")


def _stores_nothing(warehouse: Warehouse, relation: Relation) -> bool:
    """Whether it is a plain view, or absent. Engines word their refusal to detail those in several ways."""
    try:
        rows = warehouse.run(f"describe table extended {warehouse.name(relation)}")
    except EngineError as error:
        return translation.is_not_found(error)
    return any((row["col_name"], row["data_type"]) == ("Type", "VIEW") for row in rows)


def merge_sql(
    table: str, columns: Sequence[str], key: Sequence[str], keys: str, rows: str, filters: Sequence[str]
) -> str:
    """Writes one MERGE that deletes the rows with these keys, and inserts those rows. All is native SQL.

    A key may have several rows on either side, so no row is updated in place.
    """
    keyed, slots = [f"k{n}" for n in range(len(key))], [f"c{n}" for n in range(len(columns))]
    gone = f"select distinct false, {', '.join([*key, *['null'] * len(columns)])} from {keys}"
    new = f"select true, {', '.join(['null'] * len(key))}, * from ({rows}) as arriving"
    source = f"select * from ({gone} union all {new}) as sides (is_new, {', '.join([*keyed, *slots])})"
    same = " and ".join([*(f"t.{name} <=> s.{slot}" for name, slot in zip(key, keyed, strict=True)), *filters])
    return (
        f"merge into {table} as t using ({source}) as s on not s.is_new and {same} when matched then delete "
        f"when not matched and s.is_new then insert ({', '.join(columns)}) "
        f"values ({', '.join(f's.{slot}' for slot in slots)})"
    )
