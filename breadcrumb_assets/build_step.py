"""Executes the op of the PITs, the source views, the captures and dbt's nodes, and turns its work into events."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

import dagster as dg

from breadcrumb_assets import checks
from breadcrumb_assets.captures import Captures
from breadcrumb_assets.finished import Finished, inspecting
from breadcrumb_assets.mirror import DATA_VERSION, Mirror, observation
from breadcrumb_resources.findings import ROLLUP, Inspector
from breadcrumb_resources.io_manager import Built, Describer, Stage
from breadcrumb_resources.keys import Keys, is_observed
from breadcrumb_resources.metadata import of_stage
from breadcrumb_resources.tags import PLANNED_TAG
from breadcrumb_sensors.ticks import PATIENCE
from breadcrumbs.declared.manifest import Node
from breadcrumbs.declared.options import has_contract
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.lineage.publish import publish
from breadcrumbs.project import Project
from breadcrumbs.runs.events import SQL, Logged, Outcome, Pinned, Recorded
from breadcrumbs.runs.execute import run_nodes
from breadcrumbs.runs.release import Scope, release
from breadcrumbs.runs.request import Request
from breadcrumbs.runs.verdicts import failed_in
from breadcrumbs.state.catalog import measure
from breadcrumbs.state.catalog.builds import Builds
from breadcrumbs.state.ledger.builds import Record


class BuildStep:
    """One execution of the build op, for the assets and checks that Dagster selected."""

    describer: Describer  # once the sources are pinned

    def __init__(self, context: dg.AssetExecutionContext, project: Project, keys: Keys, request: Request) -> None:
        self.context = context
        self.project = project
        self.keys = keys
        self.request = request
        self.nodes = [node for node in keys.nodes if node.id in project.manifest.nodes]
        self.tracked = [node for node in keys.tracked if node.id in project.manifest.nodes]
        self.assets = context.selected_asset_keys
        self.checks = set(context.selected_asset_check_keys)
        specs = (spec for spec in context.assets_def.check_specs if spec.key in self.checks)
        self.tests = {spec.key: spec.metadata[checks.TEST_ID] for spec in specs if checks.TEST_ID in spec.metadata}
        self.mirror = Mirror(context.instance, keys)
        self._in_run = {*(context.run.asset_selection or ()), *self.mirror.planned_by(context.run.run_id)}
        self._moved: list[Node] = []  # the datasets that are shown anew, though they were not selected
        self._places: dict[str, str] = {}  # each node's key in the ledger
        self._pits: dict[str, Stage] = {}
        self._checked: set[dg.AssetCheckKey] = set()
        self._shown: set[str] = set()  # node ids

    def events(self, done: Finished | None) -> Generator[Any, None, None]:
        """Runs the step's part of a release, or reports it from one that is `done`."""
        if done:
            self._look(Inspector(self.project, done.findings))
            outcome = done.outcome
        elif self.assets:
            outcome = yield from self._follow()
        else:
            entries = self.project.manifest.tests_by_id(self.tests.values())
            outcome = run_nodes(self.project, self.request, "test", entries) if entries else Outcome()
        if self._places:
            self.describer.builds.records.update((record.key, record) for record in outcome.records.values())
            yield from self._show(outcome.records)
            self._observe_sources(outcome.records)
            yield from self._show_captures(outcome.records, done)
            if not done:  # otherwise the status sensor does, with the warehouse as it then is
                checks.fill_gaps(self.context.instance, self.project, self.keys, self._moved)
        yield from list(self._other_results(outcome, done))
        yield from self._test_results(outcome)
        if self.assets and not done:
            # A planned run also builds what its plan did not foresee. A pandas asset is another step's.
            names = [node.name for node in self.nodes if node.kind != "python"]
            publish(self.project, self.request.run_id, names)
        if SQL in outcome.errors and not (done and self._fails_later(outcome)):
            raise dg.Failure(outcome.errors[SQL], allow_retries=False)

    def _fails_later(self, outcome: Outcome) -> bool:
        """Whether all that failed is another step's. A pandas asset parts a run's SQL into several."""
        failed = set(failed_in(outcome.results))
        faulty = {
            self.keys.by_id[node.id]
            for node in self.nodes
            if node.kind != "python"
            and (node.id not in outcome.records or failed.intersection(outcome.records[node.id].tests.failed))
        }
        return faulty.isdisjoint(self.assets) and not faulty.isdisjoint(self._in_run)

    def _own_keys(self, node: Node) -> list[dg.AssetKey]:
        return [*([self.keys.stage(node, "pit")] if has_contract(node) else ()), self.keys.by_id[node.id]]

    def _scope(self) -> Scope:
        chosen = [node for node in self.nodes if not self.assets.isdisjoint(self._own_keys(node))]
        observed = [read for node in chosen for read in self.keys.manifest.inputs(node) if is_observed(read)]
        observed += [node for node in self.tracked if self.keys.stage(node, "scd2") in self.assets]
        return Scope(
            planned=PLANNED_TAG in self.context.run.tags,
            among={node.id for node in self.nodes if node.kind != "python"},
            chosen={node.id for node in (*chosen, *observed)},
            tests=[test for check, test in self.tests.items() if check.asset_key not in self.assets],
            elsewhere={node.id for node in self.nodes if self.keys.by_id[node.id] in self._in_run - self.assets},
            is_live=True,
        )

    def _look(self, inspector: Inspector) -> None:
        """Takes what the events need from the warehouse, which cannot be opened while the build has it."""
        self.describer = Describer(self.keys, inspector)
        self._places = {node.id: inspector.places[node.id] for node in (*self.nodes, *self.tracked)}
        for node in (node for node in self.nodes if has_contract(node) and self._own_keys(node)[0] in self.assets):
            self._pits[node.id] = Stage(of_stage(inspector.table(node, "pit")))

    def _follow(self) -> Generator[Any, None, Outcome]:
        """Runs the release, and shows each node as it ends."""
        try:
            with closing(release(self.project, self.request, self._scope())) as events:
                for event in events:
                    match event:
                        case Pinned(session):
                            self._look(Inspector.of(self.project, session))
                        case Logged(line) if line.strip():
                            self.context.log.info(line)
                        case Recorded(records):
                            self.describer.builds.records.update((record.key, record) for record in records)
                            yield from self._show(self._verified(), in_order=True)
        except BaseException:  # cancelled, most likely: a step that is ending can yield no more
            self._show_outside_the_run()
            raise
        assert isinstance(event, Outcome)
        return event

    def _show_outside_the_run(self) -> None:
        if self._places:
            with suppress(BreadcrumbsError), self.project.warehouse(read_only=True, patience=PATIENCE) as warehouse:
                self.describer.builds.records.update(Builds.read(warehouse).records)
            self.assets, self._in_run = set(), set()
            for _ in self._show(self._verified()):
                pass

    def _verified(self) -> dict[str, Record]:
        found = {key: self.describer.builds.records.get(place) for key, place in self._places.items()}
        return {key: one for key, one in found.items() if one and one.finished and one.run_id == self.request.run_id}

    def _show(self, records: Mapping[str, Record], *, in_order: bool = False) -> Iterator[Any]:
        """Shows each node once. `in_order` leaves for later one whose selected parent is still to come."""
        for node in (node for node in self.nodes if node.id in records and node.id not in self._shown):
            parents = (read for read in self.keys.manifest.inputs(node) if read.id not in self._shown)
            if in_order and any(self.keys.by_id[read.id] in self.assets for read in parents):
                continue
            record = records[node.id]
            for key in self._own_keys(node):
                if key in self.assets:
                    yield from self._output(node, key, record)
                elif key in self._in_run:
                    pass  # another step of this run shows it
                elif self.mirror.show_record(node, key, record, self.describer, scanned=True):
                    self.context.log_event(observation(key, record))
                    self.mirror.send()
                    self._moved += [node] if has_contract(node) and node not in self._moved else []
            self._shown.add(node.id)

    def _output(self, node: Node, key: dg.AssetKey, record: Record) -> Iterator[Any]:
        own = key == self.keys.by_id[node.id]
        yield dg.Output(
            Built(record, self.describer) if own else self._pits[node.id],
            self.context.output_for_asset_key(key),
            metadata=None if own else {"generation": record.generation},
            data_version=dg.DataVersion(record.verified_hash),
            tags=self.mirror.input_versions(node, key),
        )
        self.mirror.note_version(key, record.verified_hash)
        if record.action == "skipped":
            self.context.log_event(observation(key, record))
        if own and record.capsules is not None:  # otherwise it was skipped unmeasured, and is measured at the end
            self._checked |= {dg.AssetCheckKey(key, name) for name in measure.CHECKS}
            yield from checks.capsule_results(key, record, self.checks)

    def _observe_sources(self, records: Mapping[str, Record]) -> None:
        """Tells of each observed source. It may be a team's own asset, so it keeps the data version that it has."""
        for node in self.keys.manifest.sources:
            if node.id in records and (key := self.keys.by_id[node.id]) in self.keys.upstream:
                self.context.log_event(observation(key, records[node.id], {DATA_VERSION: self.mirror.version(key)}))

    def _show_captures(self, records: Mapping[str, Record], done: Finished | None) -> Iterator[dg.Output]:
        """Shows each tracked source's last capture as an output, and any earlier one outside the run."""
        captured = [node for node in self.tracked if node.id in records and records[node.id].history]
        if not captured:
            return
        with inspecting(self.project, done) as inspector:
            found = [Captures(self.keys, node, records[node.id], inspector) for node in captured]
        for captures in found:
            if captures.key not in self.assets:
                self.mirror.show_captures(captures, is_current=True, scanned=True)
                self.mirror.send()
                continue
            new = captures.since(self.mirror.version(captures.key))
            inputs = self.mirror.input_versions(captures.source, captures.key)
            for earlier in new[:-1]:
                self.mirror.show_capture(captures, earlier, inputs)
            self.mirror.send()
            yield dg.Output(
                Stage(captures.metadata(captures.last, is_new=bool(new))),
                self.context.output_for_asset_key(captures.key),
                data_version=dg.DataVersion(captures.last.tag),
                tags=inputs,
            )

    def _test_results(self, outcome: Outcome) -> Iterator[dg.AssetCheckResult]:
        """Gives dbt's tests as they came out, or as the ledger has them where the run had no need to run one."""
        ran = {check: outcome.results[test] for check, test in self.tests.items() if test in outcome.results}
        yield from (checks.test_result(check, result) for check, result in ran.items() if result["status"] != "skipped")
        for node in (node for node in self.nodes if node.id in outcome.records):
            for result in checks.recorded_results(self.keys, node, outcome.records[node.id]):
                check = dg.AssetCheckKey(self.keys.by_id[node.id], str(result.check_name))
                if check in self.tests and check not in ran:
                    yield result

    def _other_results(self, outcome: Outcome, done: Finished | None) -> Iterator[dg.AssetCheckResult]:
        """Runs the checks that the build did not. Take them all before yielding any, to let the warehouse go."""
        with inspecting(self.project, done) as inspector:
            for node in self.nodes:
                key, record = self.keys.by_id[node.id], inspector.record(node)
                failed = key in self.assets and node.id not in outcome.records
                unsound = failed and record and record.action == "failed" and any(measure.faulty_rows(record).values())
                left_out = [ROLLUP, *(() if unsound else measure.CHECKS)] if failed else []
                wanted = self.checks.intersection(checks.own_checks(self.keys, node)) - self._checked
                wanted -= {dg.AssetCheckKey(key, name) for name in left_out}
                yield from checks.own_results(self.keys, node, inspector, wanted)
