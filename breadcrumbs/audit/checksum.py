"""The checksum with which a close seals a table."""

from collections.abc import Mapping
from typing import Any

from breadcrumbs.build.checksums import as_texts, checksum_sql
from breadcrumbs.sqltext import Relation
from breadcrumbs.warehouse import Warehouse


def table_checksum(warehouse: Warehouse, relation: Relation) -> dict[str, Any]:
    """Gives `rows` and `checksum`, which are None where there is no such table."""
    columns = warehouse.columns(relation)
    if not columns:
        return {"rows": None, "checksum": None}
    total = checksum_sql(warehouse, as_texts(warehouse, columns))
    [found] = warehouse.run(f"select count(*) as n, {total} as total from {warehouse.name(relation)}")
    names = ",".join(column.name for column in columns)
    return {"rows": found["n"], "checksum": f"{int(found['total']):x} of {names}"}


def table_fault(warehouse: Warehouse, relation: Relation, entry: Mapping[str, Any]) -> str | None:
    """Says how a table differs from its entry in a close, or did when an erasure came to it."""
    if entry.get("fault"):
        return f"{entry['fault']} (found before an erasure)"
    found = table_checksum(warehouse, relation)
    if found["rows"] is None:
        return "is gone"
    if found["checksum"] != entry["checksum"]:
        return f"was changed: {found['rows']:,} rows now, {entry['rows']:,} when sealed"
    return None
