"""Logs in to PostgreSQL as a dbt target says, and sets the connection up for our values."""

import datetime as dt
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.abc import AdaptContext
from psycopg.adapt import Loader
from psycopg.types.composite import CompositeInfo, register_composite
from psycopg.types.datetime import DateLoader, IntervalLoader, TimeLoader, TimestampLoader, TimestamptzLoader
from psycopg.types.string import TextLoader

from breadcrumbs.engines.core import Connection
from breadcrumbs.errors import EngineError, UsageError
from breadcrumbs.sql.dialects.postgres import BUILD, CAPSULE, TYPE_SCHEMA

OLDEST = 16
LOGIN = ("host", "port", "user", "sslmode", "sslcert", "sslkey", "sslrootcert", "connect_timeout", "keepalives_idle")
ALIASES = {"dbname": "database", "password": "pass"}
TYPES = f"""select pg_advisory_xact_lock(hashtext('{CAPSULE}'));
do $$ begin if to_regtype('{CAPSULE}') is null then
    if to_regnamespace('{TYPE_SCHEMA}') is null then
        create schema {TYPE_SCHEMA};
        grant usage on schema {TYPE_SCHEMA} to public;
    end if;
    create type {BUILD} as (run_id text, code_ref text, version text, ts timestamp);
    create type {CAPSULE} as (src_set text[], ops text[], prov_hash text, build {BUILD}, route bigint);
end if; end $$"""
# What the driver needs to know of them, in one question where its own way takes six.
TYPES_FOUND = f"""select json_agg(t) from (
    select typname as name, t.oid::int8, typarray::int8 as array_oid, t.oid::regtype::text as regtype,
        array_agg(attname order by attnum) as field_names, array_agg(atttypid::int8 order by attnum) as field_types
    from pg_type as t join pg_namespace as n on n.oid = typnamespace
    join pg_attribute on attrelid = typrelid and attnum > 0 and not attisdropped
    where nspname || '.' || typname in ('{BUILD}', '{CAPSULE}') group by 1, 2, 3, 4 order by 1) as t"""


class InstantLoader(TimestamptzLoader):
    """Loads a `timestamptz` as a time in UTC, without a zone."""

    def load(self, data: Any) -> dt.datetime:
        return super().load(data).astimezone(dt.UTC).replace(tzinfo=None)


def _or_text(loader: type[Loader]) -> type[Loader]:
    """Gives the server's text for a value that Python has no like of, such as `infinity` or a date BC."""

    class OrText(Loader):
        """Loads a value as its type, or as text where Python has no such value."""

        def __init__(self, oid: int, context: AdaptContext | None = None) -> None:
            super().__init__(oid, context)
            self._typed = loader(oid, context)

        def load(self, data: Any) -> object:
            try:
                return self._typed.load(data)
            except (psycopg.DataError, NotImplementedError, OverflowError):
                return bytes(data).decode()

    return OrText


TIME_LOADERS = {
    "date": _or_text(DateLoader),
    "time": _or_text(TimeLoader),
    "timestamp": _or_text(TimestampLoader),
    "timestamptz": _or_text(InstantLoader),
    "interval": _or_text(IntervalLoader),
}


@contextmanager
def engine_errors() -> Iterator[None]:
    """Raises only the server's message, since the client's may quote the statement. Neither has the password."""
    try:
        yield
    except psycopg.Error as error:
        told = (error.diag.message_primary or str(error), error.diag.message_hint)
        if told[0].startswith("row is too big"):
            told = (told[0], "On PostgreSQL a row must fit a page, so a contract or a model needs fewer columns")
        raise EngineError(". ".join(filter(None, told))) from None


def _connect(target: Mapping[str, Any]) -> psycopg.Connection:
    """Takes the target's settings as dbt-postgres does, with its defaults and its pauses between attempts."""
    given: dict[str, Any] = {"connect_timeout": 10} | {name: target[name] for name in LOGIN if target.get(name)}
    given |= {name: target.get(name) or target.get(alias) for name, alias in ALIASES.items()}
    if path := target.get("search_path"):
        given["options"] = "-c search_path=" + path.replace(" ", "\\ ")
    given |= {"application_name": "breadcrumbs", "client_encoding": "UTF8"}
    for attempt in range(int(target.get("retries", 1))):
        with suppress(psycopg.OperationalError):
            return psycopg.connect(**given, autocommit=True, prepare_threshold=None)
        time.sleep(attempt * attempt)
    return psycopg.connect(**given, autocommit=True, prepare_threshold=None)


def log_in(target: Mapping[str, Any]) -> psycopg.Connection:
    with engine_errors():
        connection = _connect(target)
    if (major := connection.info.server_version // 10_000) < OLDEST:
        connection.close()
        raise UsageError(f"This server is PostgreSQL {major}, and Data Breadcrumbs needs {OLDEST} or later.")
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        connection.close()  # it would count bytes as characters, or lack some
        raise UsageError(f"This database's encoding is {encoding}, and Data Breadcrumbs needs UTF8.")
    for name, loader in TIME_LOADERS.items():
        connection.adapters.register_loader(name, loader)
    for name in ("json", "jsonb"):  # as text, as DuckDB gives them
        connection.adapters.register_loader(name, TextLoader)
    return connection


def use_capsule_types(
    warehouse: Connection, connection: psycopg.Connection, found: str | None, *, create: bool
) -> None:
    """Has a capsule come back as a dict. `found` is what `TYPES_FOUND` gave."""
    if found is None and create:
        warehouse.run(TYPES)
        [found] = warehouse.first_column(TYPES_FOUND)
    for described in json.loads(found or "[]"):
        register_composite(CompositeInfo(**described), connection, make_object=_as_dict)


def _as_dict(values: Any, info: CompositeInfo) -> dict[str, Any]:
    return dict(zip(info.field_names, values, strict=True))
