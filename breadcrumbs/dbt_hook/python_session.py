"""Gives a dbt Python model on DuckDB a session whose statements are watched."""

import sys
from collections.abc import Callable
from typing import Any

from breadcrumbs.dbt_hook import watch
from breadcrumbs.runs.nodes.inspect_python import UNWATCHED_SESSION

# Added to the end of the model's code.
WRAPPER = f"""

from {__name__} import watched as breadcrumbs_watched
model = breadcrumbs_watched(model)
"""


def watched(model: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda dbt, session: model(dbt, WatchedSession(session))


class WatchedSession:
    """A DuckDB session with only the `WATCHED_CALLS`. A model that uses any other method gets the real one."""

    def __init__(self, session: Any) -> None:
        self._session = session

    def sql(self, query: str, *arguments: Any, **named: Any) -> Any:
        return self._send("sql", query, arguments, named)

    def query(self, query: str, *arguments: Any, **named: Any) -> Any:
        return self._send("query", query, arguments, named)

    def table(self, table_name: str) -> Any:
        return self._send("sql", f"select * from {table_name}", (), {})

    def execute(self, query: str, *arguments: Any, **named: Any) -> Any:
        return _Result(self, self._send("execute", query, arguments, named))

    def _send(self, method: str, query: str, arguments: Any, named: Any) -> Any:
        caller, now = sys._getframe(2), watch.current.watch
        assert now is not None and now.send is not None
        sql = now.send("Python", query, {*caller.f_globals, *caller.f_locals})
        # DuckDB looks for a DataFrame's name among the variables of whoever calls it.
        call = {"_breadcrumbs": (getattr(self._session, method), (sql, *arguments), named)}
        return eval(
            "_breadcrumbs[0](*_breadcrumbs[1], **_breadcrumbs[2])", caller.f_globals, {**caller.f_locals, **call}
        )


class _Result(WatchedSession):
    """What `execute` returns: the connection itself, to fetch from or to send more."""

    def __init__(self, session: WatchedSession, result: Any) -> None:
        super().__init__(session._session)
        self._result = result

    def __getattr__(self, name: str) -> Any:
        if not name.startswith(("fetch", "df", "arrow", "to_arrow", "description", "pl")):
            watch.note_python(UNWATCHED_SESSION)
        return getattr(self._result, name)
