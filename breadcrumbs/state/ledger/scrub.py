"""Takes out of a ledger what formats 1 and 2 should not have stored: secrets, and hashes that give an erased key away.

It is done before a target's first run in this format, and can be done twice.
"""

import json
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

from breadcrumbs.engines import Row, Warehouse
from breadcrumbs.sql.text import literal
from breadcrumbs.state.ledger.builds import BUILDS, UNFINISHED, WORDS
from breadcrumbs.state.ledger.closes import CLOSES, as_row, chains, seal_faults
from breadcrumbs.state.ledger.erasures import ERASURES, keyed
from breadcrumbs.state.ledger.runs import RUNS, landmarks
from breadcrumbs.state.ledger.table import FORMAT_VERSION, LedgerTable
from breadcrumbs.util.jsontext import to_json
from breadcrumbs.util.secrets import MASK, SHORTEST_TELLING, concealed, occurrences, redacted

EARLIER = f"format_version < {FORMAT_VERSION}"
UNKNOWN = "unknown"  # the variable of a value that the environment no longer has


def is_due(warehouse: Warehouse, target: str) -> bool:
    """Whether an earlier format wrote the target's last run."""
    own = (
        row for row in warehouse.query_table(RUNS.relation(warehouse), landmarks(warehouse)) if row["target"] == target
    )
    last = max(own, key=lambda row: row["started_at"], default=None)
    return last is not None and last["format_version"] < FORMAT_VERSION


def rekey_erasures(warehouse: Warehouse, key: bytes) -> None:
    ERASURES.widen(warehouse)
    rows = (row for row in ERASURES.read(warehouse, f"where {EARLIER}") if ":" not in row["digest"])
    _replace(warehouse, ERASURES, "id", [row | {"digest": keyed(key, row["digest"])} for row in rows])


def scrub_secrets(warehouse: Warehouse, parsed: Collection[str], read: Collection[str]) -> set[str]:
    """Takes values out of builds and closes. Returns the keys of the tables whose capsules have held one.

    The project reads the variables named in `read`, and those in `parsed` while it is parsed.
    """
    rows = BUILDS.read(warehouse, f"where {EARLIER} order by seq")
    defined = {row["seq"]: json.loads(row["definition"]) for row in rows if row["definition"]}
    long = [name for name in parsed if len(warehouse.secrets.environment.get(name, "")) >= 2 * SHORTEST_TELLING]
    found = {}
    for row in (row for row in rows if row["definition"]):
        # Format 1 listed no model's variables, and format 2 only once the build had finished.
        own = None if row["action"] in UNFINISHED else defined[row["seq"]].get("environment")
        found[row["seq"]] = _secrets_of(warehouse, defined[row["seq"]], [*long, *(read if own is None else own)])
    literals = {text for seq, one in defined.items() for text in _literals(warehouse, one["sql"] or "", found[seq])}
    values = {value for secrets in found.values() for value in secrets}
    changed, shown = [], set()
    for row in rows if values else ():
        new = row | {"reason": redacted(row["reason"] or "", values)}
        if one := defined.get(row["seq"]):
            steps = {name: _without(one.get(name), literals) for name in ("routes", "capsules")}
            shown |= {row["relation"]} if any(steps[name] != one.get(name) for name in steps) else set()
            sql = one["sql"] and concealed(one["sql"], found[row["seq"]], warehouse.dialect)
            words = {name: redacted(one[name], values) for name in WORDS if one.get(name)}
            scrubbed = one | steps | words | {"sql": sql}
            new |= {"definition": to_json(scrubbed)} if scrubbed != one else {}
        changed += [new] if new != row else []
    # Closes first: what to take out of them is known from the builds.
    _scrub_closes(warehouse, {one["sql"]: found[seq] for seq, one in defined.items() if found[seq]})
    _replace(warehouse, BUILDS, "seq", changed)
    return shown


def _secrets_of(warehouse: Warehouse, defined: Mapping[str, Any], names: Collection[str]) -> dict[str, str]:
    """Finds the variables' values in a build's SQL. Format 2 also noted where a long one stood, which may be gone."""
    sql, secrets = defined["sql"] or "", warehouse.secrets
    found = secrets.of(names)
    known = {match.start() for match in occurrences(sql, found, warehouse.dialect)}
    for offset in set(defined.get("private", ())) - known:
        if value := sql[offset:].partition("'")[0].partition("\n")[0]:
            found[value] = secrets.placeholder(UNKNOWN, "as_is", value)
    return {match[0]: found[match[0]] for match in occurrences(sql, found, warehouse.dialect)}


def _literals(warehouse: Warehouse, sql: str, secrets: Mapping[str, str]) -> Iterator[str]:
    """Yields the quoted texts that hold a value, as a capsule's steps would show them."""
    for match in occurrences(sql, secrets, warehouse.dialect):
        before, after = sql[: match.start()], sql[match.end() :]
        if before.count("'") % 2:
            yield f"'{before.rpartition(chr(39))[2]}{match[0]}{after.partition(chr(39))[0]}'"


def _without(value: Any, literals: Collection[str]) -> Any:
    if isinstance(value, dict):
        return {name: _without(item, literals) for name, item in value.items()}
    if isinstance(value, list):
        return [_without(item, literals) for item in value]
    for text in literals if isinstance(value, str) else ():
        value = value.replace(text, MASK)
    return value


def _scrub_closes(warehouse: Warehouse, secrets: Mapping[str, Mapping[str, str]]) -> None:
    """Takes secrets out of the SQL of closes, each of which keeps its seal. `secrets` are by SQL text."""
    rows = []
    for chain in chains(warehouse).values():
        is_sound = not seal_faults(chain, warehouse.secrets)
        for entry, earlier in zip(chain, ["", *(one.seal for one in chain)], strict=False):
            tables = [
                table | {"sql": concealed(table["sql"], secrets[table["sql"]], warehouse.dialect)}
                if table["sql"] in secrets
                else table
                for table in entry.tables
            ]
            if tables != entry.tables:
                entry = replace(entry, tables=tables)
                rows.append(as_row(replace(entry, scrubbed=entry.hash_after(earlier, entry.seal) if is_sound else "")))
    CLOSES.widen(warehouse)
    _replace(warehouse, CLOSES, "seal", rows)


def _replace(warehouse: Warehouse, table: LedgerTable, identity: str, rows: list[Row]) -> None:
    """Replaces rows of an earlier format. The new go in first, so a kill loses nothing without transactions."""
    for start in range(0, len(rows), 100):
        some = rows[start : start + 100]
        among = f"{identity} in ({', '.join(literal(row[identity]) for row in some)})"
        done = {row[identity] for row in table.read(warehouse, f"where {among} and not {EARLIER}")}
        table.append(warehouse, [row for row in some if row[identity] not in done])
        warehouse.delete(table.relation(warehouse), f"{among} and {EARLIER}")
