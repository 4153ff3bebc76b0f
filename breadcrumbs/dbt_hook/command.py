"""Gives each dbt command in an initialised project its request, our session, and a guard for the user's SQL."""

import copy
import dataclasses
import datetime as dt
import json
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Set
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import MethodType
from typing import Any

import dbt_common.invocation
from dbt.adapters.factory import get_adapter
from dbt.flags import get_flags
from dbt_common.events.base_types import EventLevel
from dbt_common.events.event_manager_client import get_event_manager
from dbt_common.events.types import Note
from dbt_common.exceptions import DbtRuntimeError

from breadcrumbs.dbt_hook import nodes, watch
from breadcrumbs.dbt_hook.adapters import link_to
from breadcrumbs.dbt_hook.guard import Guard
from breadcrumbs.dbt_hook.untraced import distrusting
from breadcrumbs.declared.dbt_command import CHOSEN
from breadcrumbs.declared.profile import dbt_version
from breadcrumbs.engines import ENGINES, Warehouse, sole_builder
from breadcrumbs.errors import BreadcrumbsError, EngineError, UsageError
from breadcrumbs.project import Project
from breadcrumbs.runs.execute import WARNING
from breadcrumbs.runs.nodes.node_build import NodeBuild
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.session import Session
from breadcrumbs.state.catalog.code import CUT_VARIABLE
from breadcrumbs.state.catalog.watched import Part, Watched
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.runs import find_run
from breadcrumbs.util import clock

Proceed = Callable[..., Any]
BUILDING = ("build", "run", "seed", "snapshot")
TESTED_VERSIONS = ((1, 11), (1, 12))


class Command:
    """The state of one dbt command: its project, request and session."""

    project: Project
    session: Session

    def __init__(self) -> None:
        run_id = dbt_common.invocation.get_invocation_id()
        self.request = Request.from_environment() or Request(run_id, clock.today(), scoped=False, managed=False)
        # One id names the run in Dagster, in dbt, in the ledger and in every capsule.
        dbt_common.invocation._INVOCATION_ID = self.request.run_id
        self.is_open = False
        self.could_not_connect = False
        self.turn = threading.RLock()  # dbt's threads share one connection of ours
        self._retried: str | None = None  # the id of the run that failed
        self._chosen: list[str] = []
        self._hiding = threading.local()

    @property
    def which(self) -> str:
        """Names dbt's command. Under `dbt retry`, the one that is retried."""
        return str(getattr(get_flags(), "WHICH", ""))

    @property
    def builds_models(self) -> bool:
        return self.which in BUILDING

    def retry(self, proceed: Proceed, task: Any) -> Any:
        self._retried = task.previous_results.metadata.invocation_id
        return proceed()

    def select(self, proceed: Proceed, method: Any, included: Set[str], selector: str) -> Iterable[str]:
        """Answers the selector that `selection_of` gives. Taking its file away shows that the hook was there."""
        if selector != CHOSEN:
            return proceed(included, selector)
        if (path := Path(get_flags().TARGET_PATH, CHOSEN)).exists():
            self._chosen = json.loads(path.read_bytes())
            path.unlink()
        return included & set(self._chosen)

    def variable(self, proceed: Proceed, var: Any, var_name: str, *default: Any, **named: Any) -> Any:
        if var_name != CUT_VARIABLE:
            watch.read_variable(var_name)
            return proceed(var_name, *default, **named)
        if watch.current.watch:
            watch.current.watch.watched.cut = True
        return (self._given_cut() or self.request.cut).isoformat()

    def _given_cut(self) -> dt.date | None:
        given = None if self.request.managed else (getattr(get_flags(), "VARS", None) or {}).get(CUT_VARIABLE)
        try:
            return dt.date.fromisoformat(str(given)) if given else None
        except ValueError:
            raise DbtRuntimeError(f"{CUT_VARIABLE}: '{given}' is not a date like 2025-09-30.") from None

    def open_project(self, task: Any) -> bool:
        """Opens the project as dbt has parsed it. Returns False, and leaves dbt to itself, on another adapter."""
        adapter = task.config.credentials.type
        if adapter not in ENGINES:
            if self.builds_models:
                warn(f"{adapter} is not a supported adapter, so models are built untraced.")
            return False
        if self.builds_models and dbt_version() not in TESTED_VERSIONS:
            warn(f"dbt {'.'.join(map(str, dbt_version()))} has not been tested. Check a build with `run --verify`.")
        with as_dbt_error():
            self.project = nodes.open_project(task.config, task.manifest, managed=self.request.managed)
        return True

    @contextmanager
    def open_session(self, task: Any, *, writes: bool, changes: Collection[str] | None = ()) -> Iterator[None]:
        """Holds the warehouse, and points dbt at the target's sources. `writes` also moves the target's pin.

        `changes` are the ids of the nodes that dbt may write, or None for any. Without a connection, `is_open` stays
        false and those lose their standing.
        """
        self.adapter = get_adapter(task.config)
        self.link = link_to(self.adapter)
        with ExitStack() as held:
            with as_dbt_error():
                warehouse = self._connect(held, writes=writes, alone=writes or bool(changes))
            if warehouse is None:
                with distrusting(self.project, self.adapter, self.request.run_id, changes):
                    yield
                return
            with as_dbt_error():
                failed = find_run(warehouse, self._retried) if self._retried else None
                cut = self._given_cut() or (failed or self.request).cut
                self.request = dataclasses.replace(self.request, cut=cut)
                session = Session(self.project, warehouse, self.request, writes=writes, variables=task.config.cli_vars)
                if writes:
                    session.require_newest()
            if self.which not in ("freshness", "source-freshness"):  # which is that of the source's own table
                moved = nodes.relocate(task.config, task.manifest, session.locations, self.request)
                session.code.main_names = held.enter_context(moved)
            self._hide_capsules_from(self.adapter)
            self.session, self.is_open = session, True
            held.callback(setattr, self, "is_open", False)
            yield

    def _connect(self, held: ExitStack, *, writes: bool, alone: bool) -> Warehouse | None:
        """Takes our turn and connects. Gives None, after a warning, where only dbt may reach the server."""
        try:
            if alone and not self.request.managed:
                held.enter_context(sole_builder(self.project))
            if writes:
                held.enter_context(self.project.lock("dbt"))
            warehouse = held.enter_context(self.link.warehouse_beside(self.project))
            warehouse.secrets = self.project.secrets
            return warehouse
        except (EngineError, UsageError, ModuleNotFoundError) as error:
            if self.request.managed or self.link.shares_connection:
                raise
            self.could_not_connect = True
            warn(f"dbt runs untraced, and what it builds is not verified, because we could not connect. {error}")
            return None

    def guard(self, watched: Watched, work: NodeBuild | None = None) -> Guard:
        return Guard(self.session, self.link, self.turn, watched, work)

    @contextmanager
    def watching(self, watched: Watched, part: Part | None, work: NodeBuild | None = None) -> Iterator[None]:
        guard = self.guard(watched, work)
        with watch.watching(watch.Watch(watched, part, guard.send, self.request.schema, make_table=guard.make_table)):
            yield

    def note_writes(self, watched: Watched) -> None:
        """Tells the ledger of the project's tables that an operation's statements changed."""
        targets = (name.relation for _, statement in watched.statements for name in statement.targets)
        with self.turn:
            self.session.note_writes(filter(None, map(self.session.locations.node_at, targets)))
            self.session.builds.save(self.session.warehouse)

    def _hide_capsules_from(self, adapter: Any) -> None:
        """Has a macro that lists an input's columns get the list that it would get without the product."""
        listed = type(adapter).get_columns_in_relation

        def get_columns_in_relation(adapter: Any, relation: Any) -> list[Any]:
            columns = listed(adapter, relation)
            if not (self.is_open and (getattr(self._hiding, "on", False) or watch.is_users_jinja())):
                return columns
            record = self.session.builds.get(watch.relation_of(relation))
            return [column for column in columns if not _is_hidden(column.name, record)]

        adapter.get_columns_in_relation = MethodType(get_columns_in_relation, adapter)

    @contextmanager
    def capsules_hidden(self, hiding: bool = True) -> Iterator[None]:
        before = getattr(self._hiding, "on", False)
        self._hiding.on = hiding
        try:
            yield
        finally:
            self._hiding.on = before


@contextmanager
def as_dbt_error() -> Iterator[None]:
    """Raises our errors as dbt's, which it prints without a traceback."""
    try:
        yield
    except BreadcrumbsError as error:
        raise DbtRuntimeError(str(error)) from None


def warn(message: str) -> None:
    """Logs a warning, but not as one of dbt's own, which `--warn-error` would make an error."""
    events = copy.copy(get_event_manager())  # the same logs; other threads keep dbt's rule
    events.require_warn_or_error_handling = False  # from dbt 1.12 on, it covers every warning
    events.fire_event(Note(msg=WARNING + message), EventLevel.WARN)


def _is_hidden(name: str, record: Record | None) -> bool:
    return record is not None and name.lower() in map(str.lower, record.hidden)
