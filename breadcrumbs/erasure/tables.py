"""Clears or names the tables, outside replays and closes, that may still hold the subject."""

import datetime as dt
import json
from collections.abc import Collection, Iterator, Mapping, Sequence

from breadcrumbs.engines import Warehouse, connect
from breadcrumbs.erasure.replays import made_from, names_of, replay_schemas
from breadcrumbs.erasure.roles import Origins, origins
from breadcrumbs.erasure.values import pattern
from breadcrumbs.errors import EngineError
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.runs.release import bring_up_to_date
from breadcrumbs.runs.request import Request
from breadcrumbs.sql.text import Column, Relation, literal, quote
from breadcrumbs.state.catalog.builds import Builds, builds_behind
from breadcrumbs.state.catalog.checksums import NUMBER
from breadcrumbs.state.catalog.shared_capsules import all_shared
from breadcrumbs.state.history.capture_store import KINDS, histories, stem_of
from breadcrumbs.state.history.contract import Contract, contracts
from breadcrumbs.state.history.store import STORED, stored_tables
from breadcrumbs.state.ledger.builds import BUILDS, EXPORTS, Record, key_of
from breadcrumbs.state.ledger.erasures import STEPS
from breadcrumbs.state.ledger.journal import commits, deliveries_view

REDACTED = "its reason quoted a value that has been erased"


def rebuild_past_tests(project: ParsedProject, cut: dt.date) -> None:
    """Builds what is held back by a test of a personal column, which blanking that column may have failed."""
    manifest = project.manifest
    with connect(project, read_only=True) as warehouse:
        builds = Builds.for_showing(warehouse, manifest)
        waived = [
            test["unique_id"]
            for node in (*manifest.sources, *manifest.built)
            if (record := builds.get(node.relation))
            for test in manifest.tests_over.get(node.id, ())
            if test["unique_id"] in record.tests.failed
            and (test.get("column_name") or "").lower() in builds.pii(record)
        ]
    if waived:
        bring_up_to_date(project, Request(cut=cut, waived=waived))


def not_rebuilt(
    project: ParsedProject,
    warehouse: Warehouse,
    contract: Contract,
    built_by: Mapping[str, str],
    cleared: Collection[str],
) -> list[str]:
    """Names the current tables that the rebuild cannot vouch for. `built_by` is each one's run from before it."""
    builds, replays = Builds.read(warehouse), replay_schemas(warehouse)
    doubts: dict[str, str] = {}
    for record in made_from(project, builds, contract).values():
        if record.kind == "source" or record.is_view or record.relation.schema in replays:
            continue
        if not warehouse.exists(record.relation):
            continue
        parent = next((read for read in builds.upstream(record) if read.key in doubts), None)
        keeps_rows = record.keeps_history and record.materialized != "materialized_view"  # a refresh starts anew
        if keeps_rows and record.key not in cleared:
            doubts[record.key] = f"keeps history of its own ({record.materialized})"
        elif not keeps_rows and (record.run_id == built_by.get(record.key) or not record.finished):
            doubts[record.key] = f"was made from {contract.dataset}, and was not built again"
        elif parent:
            doubts[record.key] = f"was made from {parent.relation.label}, which may still hold the subject"
    return [f"{builds.records[key].relation.label} {doubt}" for key, doubt in doubts.items()]


def exporting(project: ParsedProject, warehouse: Warehouse, contract: Contract) -> list[str]:
    """Names the hooks and current models that may have copied the dataset's rows to a file or another table."""
    records, replays = made_from(project, Builds.read(warehouse), contract).values(), replay_schemas(warehouse)
    current = [record for record in records if record.relation.schema not in replays]
    found = ["on-run-start or on-run-end hooks may have copied rows elsewhere"] if project.survey.hooks_export else []
    for record in current:
        if EXPORTS in record.code:
            where = f"{record.code[EXPORTS]}, which may still hold the subject"
            found.append(f"earlier builds of {record.name} copied rows to {where}")
        elif record.sql is None and record.volatile:
            found.append(f"earlier builds of {record.name} may have copied rows elsewhere: {record.volatile}")
    return found


def clear_test_failures(project: ParsedProject, warehouse: Warehouse, contract: Contract) -> None:
    """Empties the stored failures of the dbt tests downstream. The rebuild fills those that it runs again."""
    for relation in filter(warehouse.exists, _stored_failures(project, contract)):
        warehouse.replace_table(relation, f"select * from {relation} where false")


def _stored_failures(project: ParsedProject, contract: Contract) -> Iterator[Relation]:
    manifest = project.manifest
    for node in manifest.downstream([manifest.find(contract.dataset).id]):
        for test in manifest.tests_over.get(node.id, ()):
            if test["resource_type"] == "test" and test["config"].get("store_failures_as") != "view":
                yield Relation(test["schema"], test["alias"], test["database"])


def ever_held(
    project: ParsedProject, warehouse: Warehouse, contract: Contract, telling: Collection[str] | None
) -> list[Relation]:
    """Lists the tables, ours and dbt's, whose earlier versions may hold the subject's `telling` columns."""
    builds = Builds.read(warehouse)
    keys = set(made_from(project, builds, contract))
    if builds.records:  # a model may have read the dataset only in its earlier builds
        named = f"contains('|' || array_to_string(verified_for, '|'), {literal(f'|{contract.dataset}@')})"
        earlier = warehouse.query(f"select distinct relation from {BUILDS.relation(warehouse)} where {named}")
        keys |= {row["relation"] for row in earlier}
    theirs = {key_of(node.relation) for node in project.manifest.sources}
    datasets, known = names_of(project, contract), dict[str, Origins]()

    edited = _edited(warehouse)

    def may_have_held(record: Record) -> bool:
        if telling is None or record.kind == "source" or edited & {one.key for one in builds_behind(builds, record)}:
            return True
        made_of = (one for found in origins(builds, record, known).values() for one in found)
        return any(one.dataset in datasets and one.column in telling for one in made_of)

    keys = {key for key in keys if may_have_held(builds.records[key])}
    built = (builds.records[key] for key in sorted(keys - theirs))
    names = {contract.dataset, *(builds.records[key].name for key in keys)}
    found = [
        *stored_tables(contract),
        *(store.relation(kind) for name in sorted(names) for store in histories(warehouse, name) for kind in KINDS),
        *(table.relation(warehouse) for table in (STEPS, BUILDS)),
        *(record.relation for record in built if not record.is_view),
        *_stored_failures(project, contract),
    ]
    return list(dict.fromkeys(found))


def _edited(warehouse: Warehouse) -> set[str]:
    """Finds the keys of the models that have been built from more than one code. Lineage knows only the last."""
    hashes: dict[str, set[str]] = {}
    for row in BUILDS.read(warehouse, "where definition is not null and kind <> 'source'"):
        defined = json.loads(row["definition"])
        if defined["code_hash"]:
            hashes.setdefault(row["relation"], set()).add(defined["code_hash"])
    return {key for key, found in hashes.items() if len(found) > 1}


def redact_reasons(warehouse: Warehouse, values: Sequence[str]) -> None:
    """Replaces each reason of a build that quotes a value, as an engine's error may. SQL stays: seals cover it."""
    ledger = BUILDS.relation(warehouse)
    if values and warehouse.exists(ledger) and warehouse.patching.can_change_rows(ledger):
        quoting = f"regexp_matches(lower(reason), {literal(pattern(values))})"
        warehouse.execute(f"update {ledger} set reason = {literal(REDACTED)} where {quoting}")


def search_tables(
    project: ParsedProject, warehouse: Warehouse, values: Sequence[str], shared: Collection[str]
) -> Iterator[str]:
    """Names every table that holds one of the values. Those `shared` with another dataset count only in the ledger."""
    for relation in warehouse.dependents.partly_hidden():
        yield f"{relation.label} could not be searched, since a policy may hide rows of it"
    for relation in _stored_relations(project, warehouse) if values else ():
        in_ledger = relation.schema.lower() == warehouse.ledger_schema.lower()
        if not (sought := [text for text in values if in_ledger or text not in shared]):
            continue
        try:
            names = [c.name for c in warehouse.describe(relation) if not _is_our_number(relation, c, in_ledger)]
            texts = (f"lower(cast({quote(name)} as varchar))" for name in names)
            tests = (
                f"bool_or(regexp_matches({text}, {literal(pattern(sought))})) as c{n}" for n, text in enumerate(texts)
            )
            [hits] = warehouse.query(f"select {', '.join(tests)} from {relation}") if names else [{}]
        except EngineError:
            yield f"{relation.label} could not be searched"
            continue
        if columns := [name for name, hit in zip(names, hits.values(), strict=True) if hit]:
            yield f"{relation.label} holds a value of the subject's, in {', '.join(columns)}"


def _is_our_number(relation: Relation, column: Column, in_ledger: bool) -> bool:
    """Whether a column is a position, line, count or surrogate key, which equals a subject's number only by chance."""
    kind = relation.name.rpartition("__")[2]
    is_history = kind in STORED and "__" in relation.name
    is_own = column.name in ("pos", "position", "sk", "line") or column.name.endswith("_sk")
    return bool(NUMBER.match(column.type)) and ((is_history and is_own) or (in_ledger and "__" not in relation.name))


def _stored_relations(project: ParsedProject, warehouse: Warehouse) -> list[Relation]:
    """Lists the relations of every schema, but for the views that we or dbt made."""
    builds = Builds.read(warehouse)
    skipped = [STEPS.relation(warehouse), commits(warehouse), deliveries_view(warehouse)]
    skipped += [record.relation for record in builds if record.is_view or record.contract]
    # A table with shared capsules is read through its view.
    skipped += [shared.rows for view, shared in all_shared(warehouse).items() if view not in skipped]
    skipped += [stem_of(warehouse, record.history).suffixed("__scd2") for record in builds if record.history]
    skipped += [view for contract in contracts(project.manifest).values() for view in contract.views]
    labels = {relation.label.lower() for relation in skipped}
    found = {
        (one.schema.lower(), one.name, one.catalog or project.manifest.catalog): one
        for one in warehouse.catalog.relations(record.relation for record in builds)
    }
    return [relation for relation in found.values() if relation.label.lower() not in labels]
