"""Keeps a PostgreSQL connection's settings as our SQL needs them, and a model's SQL meaning what it does to dbt."""

import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.engines.core import Connection
from breadcrumbs.engines.parts import SessionSettings
from breadcrumbs.errors import EngineError
from breadcrumbs.sql.text import literal, quote

# A model's SQL must mean here what it means to dbt, so the time zone stays the server's. dbt's driver sets ISO too.
READING = {"DateStyle": "ISO", "extra_float_digits": "1", "standard_conforming_strings": "on"}
PRINTING = {"IntervalStyle": "postgres", "extra_float_digits": "1", "bytea_output": "hex"}
OF_RESULTS = ("TimeZone", "DateStyle", *PRINTING, "lc_numeric", "lc_monetary", "lc_time")
# Our statements join whole tables, where a nested loop on a wrong estimate would never end.
PLANNING = {"enable_nestloop": "off", "jit": "off", "work_mem": "128MB", "default_statistics_target": "10"}


class PostgresSettings(SessionSettings):
    """Puts our settings on a connection, and others for a while."""

    def __init__(self, connection: Connection, *, dbt_reads_escapes: bool) -> None:
        super().__init__(connection)
        self._dbt_reads_escapes = dbt_reads_escapes
        self._set(READING | PLANNING)

    def _set(self, settings: Mapping[str, str | None]) -> None:
        """Sets each for the session. None stands for the server's default."""
        calls = (f"set_config({literal(name)}, {literal(value)}, false)" for name, value in settings.items())
        self.connection.run(f"select {', '.join(calls)}")

    @contextmanager
    def _under(self, settings: Mapping[str, str | None]) -> Iterator[None]:
        calls = (f"current_setting({literal(name)}) as {quote(name)}" for name in settings)
        [before] = self.connection.run(f"select {', '.join(calls)}")
        self._set(settings)
        try:
            yield
        finally:
            with suppress(EngineError):  # the connection may be what failed
                self._set(before)

    def defaults(self) -> dict[str, str]:
        rows = self.connection.run(f"select name, reset_val from pg_settings where name in {OF_RESULTS}")
        return dict(tuple(row.values()) for row in rows)

    def reads_sql_as_dbt(self) -> bool:
        return not self._dbt_reads_escapes

    def stands_in_for_dbt(self, project: ProjectConfig) -> bool:
        """Whether dbt also has our `PGTZ` and `PGOPTIONS`. It may get others from a `.env` file."""
        theirs = {name: value for name, value in project.environment.items() if name.startswith("PG")}
        return self.reads_sql_as_dbt() and theirs.items() <= os.environ.items()

    def as_dbt(self, project: ProjectConfig) -> AbstractContextManager[None]:
        return self._under({"extra_float_digits": None})

    def printing_alike(self, *, in_utc: bool) -> AbstractContextManager[None]:
        return self._under(PRINTING | ({"TimeZone": "UTC"} if in_utc else {}))
