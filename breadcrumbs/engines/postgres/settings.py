"""Keeps a PostgreSQL connection's settings as our SQL needs them, and a model's SQL meaning what it does to dbt."""

import json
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
FOUND = (
    "select json_object_agg(name, array[setting, reset_val]) from pg_settings "
    f"where name in {(*OF_RESULTS, *READING)} or name like '%timeout'"
)


class PostgresSettings(SessionSettings):
    """Puts our settings on a connection, and others for a while."""

    def __init__(self, connection: Connection, found: str, others: Mapping[str, str]) -> None:
        """`found` is what `FOUND` gave. Those of the `others` that this server has are set with ours."""
        super().__init__(connection)
        self._now, self._defaults = ({name: pair[n] for name, pair in json.loads(found).items()} for n in (0, 1))
        self._set(READING | PLANNING | {name: value for name, value in others.items() if name in self._now})

    def _set(self, settings: Mapping[str, str]) -> None:
        """Sets for the session those that it does not have yet."""
        if due := {name: value for name, value in settings.items() if self._now.get(name) != value}:
            calls = (f"set_config({literal(name)}, {literal(value)}, false)" for name, value in due.items())
            self.connection.run(f"select {', '.join(calls)}")
            self._now |= due

    @contextmanager
    def _under(self, settings: Mapping[str, str]) -> Iterator[None]:
        if not self.connection.memory.is_on:  # so a statement may have set them
            calls = (f"current_setting({literal(name)}) as {quote(name)}" for name in settings)
            self._now |= self.connection.run(f"select {', '.join(calls)}")[0]
        before = {name: self._now[name] for name in settings}
        self._set(settings)
        try:
            yield
        finally:
            with suppress(EngineError):  # the connection may be what failed
                self._set(before)

    def defaults(self) -> dict[str, str]:
        return {name: self._defaults[name] for name in OF_RESULTS}

    def reads_sql_as_dbt(self) -> bool:
        return self._defaults["standard_conforming_strings"] == "on"

    def stands_in_for_dbt(self, project: ProjectConfig) -> bool:
        """Whether dbt also has our `PGTZ` and `PGOPTIONS`. It may get others from a `.env` file."""
        theirs = {name: value for name, value in project.environment.items() if name.startswith("PG")}
        return self.reads_sql_as_dbt() and theirs.items() <= os.environ.items()

    def as_dbt(self, project: ProjectConfig) -> AbstractContextManager[None]:
        return self._under({"extra_float_digits": self._defaults["extra_float_digits"]})

    def printing_alike(self, *, in_utc: bool) -> AbstractContextManager[None]:
        return self._under(PRINTING | ({"TimeZone": "UTC"} if in_utc else {}))
