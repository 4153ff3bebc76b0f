"""Clears or names the tables, outside replays and closes, that may still hold the subject."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from breadcrumbs.catalog.builds import Builds
from breadcrumbs.catalog.code import EXPORTS
from breadcrumbs.catalog.shared_capsules import all_shared
from breadcrumbs.erasure.replays import made_from, replay_schemas
from breadcrumbs.erasure.values import pattern
from breadcrumbs.errors import EngineError
from breadcrumbs.history.capture_store import KINDS, histories, stem_of
from breadcrumbs.history.contract import Contract, contracts
from breadcrumbs.history.store import TABLES
from breadcrumbs.ledger.builds import BUILDS, key_of
from breadcrumbs.ledger.erasures import STEPS
from breadcrumbs.ledger.journal import commits, deliveries_view
from breadcrumbs.parsed import ParsedProject
from breadcrumbs.sqltext import Relation, literal, quote
from breadcrumbs.warehouse import Warehouse

REDACTED = "its reason quoted a value that has been erased"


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
        if record.keeps_history and record.key not in cleared:
            doubts[record.key] = f"keeps history of its own ({record.materialized})"
        elif not record.keeps_history and (record.run_id == built_by.get(record.key) or not record.finished):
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
        warehouse.replace_table(relation, f"select * from {warehouse.name(relation)} where false")


def _stored_failures(project: ParsedProject, contract: Contract) -> Iterator[Relation]:
    manifest = project.manifest
    for node in manifest.downstream([manifest.find(contract.dataset).id]):
        for test in manifest.tests_over.get(node.id, ()):
            if test["resource_type"] == "test" and test["config"].get("store_failures_as") != "view":
                yield Relation(test["schema"], test["alias"], test["database"])


def ever_held(project: ParsedProject, warehouse: Warehouse, contract: Contract) -> list[Relation]:
    """Lists the tables, ours and dbt's, whose earlier versions may hold the subject."""
    builds = Builds.read(warehouse)
    keys = set(made_from(project, builds, contract))
    if builds.records:  # a model may have read the dataset only in its earlier builds
        named = f"contains('|' || array_to_string(verified_for, '|'), {literal(f'|{contract.dataset}@')})"
        earlier = warehouse.query(f"select distinct relation from {BUILDS.relation(warehouse)} where {named}")
        keys |= {row["relation"] for row in earlier}
    theirs = {key_of(node.relation) for node in project.manifest.sources}
    built = (builds.records[key] for key in sorted(keys - theirs))
    names = {contract.dataset, *(builds.records[key].name for key in keys)}
    found = [
        *(contract.relation.suffixed(f"__{kind}") for kind in (*TABLES, "pointers")),
        *(store.relation(kind) for name in sorted(names) for store in histories(warehouse, name) for kind in KINDS),
        *(table.relation(warehouse) for table in (STEPS, BUILDS)),
        *(record.relation for record in built if not record.is_view),
        *_stored_failures(project, contract),
    ]
    return list(dict.fromkeys(found))


def redact_reasons(warehouse: Warehouse, values: Sequence[str]) -> None:
    """Replaces each reason of a build that quotes a value, as an engine's error may. SQL stays: seals cover it."""
    ledger = BUILDS.relation(warehouse)
    if values and warehouse.exists(ledger) and warehouse.can_change_rows(ledger):
        quoting = f"regexp_matches(lower(reason), {literal(pattern(values))})"
        warehouse.execute(f"update {ledger} set reason = {literal(REDACTED)} where {quoting}")


def search_tables(
    project: ParsedProject, warehouse: Warehouse, values: Sequence[str], shared: Collection[str]
) -> Iterator[str]:
    """Names every table that holds one of the values. Those `shared` with another dataset count only in the ledger."""
    for relation in _stored_relations(project, warehouse) if values else ():
        in_ledger = relation.schema.lower() == warehouse.ledger_schema.lower()
        if not (sought := [text for text in values if in_ledger or text not in shared]):
            continue
        try:
            names = [column.name for column in warehouse.describe(relation)]
            texts = (f"lower(cast({quote(name)} as varchar))" for name in names)
            tests = (
                f"bool_or(regexp_matches({text}, {literal(pattern(sought))})) as c{n}" for n, text in enumerate(texts)
            )
            [hits] = warehouse.query(f"select {', '.join(tests)} from {relation}")
        except EngineError:
            yield f"{relation.label} could not be searched"
            continue
        if columns := [name for name, hit in zip(names, hits.values(), strict=True) if hit]:
            yield f"{relation.label} holds a value of the subject's, in {', '.join(columns)}"


def _stored_relations(project: ParsedProject, warehouse: Warehouse) -> list[Relation]:
    """Lists the relations of every schema, but for the views that we or dbt made."""
    builds = Builds.read(warehouse)
    skipped = [STEPS.relation(warehouse), commits(warehouse), deliveries_view(warehouse)]
    skipped += [record.relation for record in builds if record.is_view or record.contract]
    skipped += [
        shared.rows for view, shared in all_shared(warehouse).items() if view not in skipped
    ]  # read as the view
    skipped += [stem_of(warehouse, record.history).suffixed("__scd2") for record in builds if record.history]
    for contract in contracts(project.manifest).values():
        skipped += [contract.relation, contract.scd2, contract.pit, contract.quarantine]
    labels = {relation.label.lower() for relation in skipped}
    found = {
        (one.schema.lower(), one.name, one.catalog or project.manifest.catalog): one
        for one in warehouse.relations(record.relation for record in builds)
    }
    return [relation for relation in found.values() if relation.label.lower() not in labels]
