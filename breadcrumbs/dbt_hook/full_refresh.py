"""Compiles an incremental model as its full refresh, beside the build that dbt is about to do."""

import copy
from typing import Any

from dbt.contracts.graph.nodes import BatchContext
from dbt.flags import get_flags
from dbt.materializations.incremental.microbatch import MicrobatchBuilder

from breadcrumbs.dbt_hook import watch
from breadcrumbs.dbt_hook.guard import Guard
from breadcrumbs.sql.steps import Filter, Projection, Query, Reference, Scan, walk
from breadcrumbs.sql.steps.statements import read_statements
from breadcrumbs.state.catalog.watched import Part

NOWHERE = "."  # no schema, so that nothing may be written


class WouldWrite(Exception):
    """The model's Jinja sends a statement that dbt would not have sent in this run."""


def is_full_refresh(model: Any) -> bool:
    """Whether dbt builds the model from nothing, by its own rule."""
    own = model.config.full_refresh
    return bool(getattr(get_flags(), "FULL_REFRESH", False) if own is None else own)


def takes_some_batches() -> bool:
    return bool(getattr(get_flags(), "EVENT_TIME_START", None))


def refresh_sql(runner: Any, model: Any, manifest: Any, guard: Guard) -> str | None:
    """Compiles a model's full refresh. Gives None where that cannot be done without changing anything."""
    whole, watched = copy.deepcopy(model), guard.watched
    whole.config.full_refresh = True
    whole.compiled, whole.extra_ctes_injected, whole.extra_ctes = False, False, []
    if whole.config.incremental_strategy == "microbatch":
        batches = runner.get_microbatch_builder(whole)
        start, end = (
            MicrobatchBuilder.truncate_timestamp(whole.config.begin, whole.config.batch_size),
            batches.build_end_time(),
        )
        whole.batch = BatchContext(MicrobatchBuilder.batch_id(start, whole.config.batch_size), start, end)

    def only_queries(part: Part, sql: str) -> str:
        if any(one.kind != "query" for one in read_statements(str(sql), guard.session.warehouse.dialect)):
            raise WouldWrite
        return guard.send(part, sql)

    try:
        with watch.watching(watch.Watch(watched, "Jinja", only_queries, confined=NOWHERE, incremental=False)):
            return runner.compiler.compile_node(whole, manifest, {}, write=False).compiled_code
    except Exception:  # the user's Jinja, in a branch that this run does not take
        return None


def is_same_in_batches(query: Query) -> bool:
    """Whether the batches of a microbatch model add up to one query over their whole span: each row stands alone."""
    return query.output is not None and all(
        isinstance(step, Scan | Filter | Projection | Reference) for step in walk(query.output.step)
    )
