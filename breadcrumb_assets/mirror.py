"""Tells Dagster what the ledger says of assets that no run materialized: a skip, a decision, or work done elsewhere.

Dagster calls an asset stale when a parent's data version or its own code version is not the one that its last
materialization saw, and no observation clears that. So such an asset gets a materialization outside any run. Dagster
then hides its earlier check results, so those are given again.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import dagster as dg

from breadcrumb_assets import checks
from breadcrumb_assets.captures import Captures
from breadcrumb_assets.loads import CHECKS, SETTLED, Dataset
from breadcrumb_resources.io_manager import Describer
from breadcrumb_resources.keys import LOAD_STAGES, Keys, is_observed
from breadcrumbs.ledger.builds import Record
from breadcrumbs.ledger.journal import Delivery
from breadcrumbs.manifest import Node

DATA_VERSION, CODE_VERSION = "dagster/data_version", "dagster/code_version"
INPUT_VERSION, INPUT_EVENT = "dagster/input_data_version/", "dagster/input_event_pointer/"
NO_VERSION = "INITIAL"  # what Dagster takes for an asset that has none


class Mirror:
    """Make it before reading the ledger, so that it never takes a newer event for an outdated one."""

    def __init__(self, instance: dg.DagsterInstance, keys: Keys) -> None:
        self.instance = instance
        self.keys = keys
        self.events: list[dg.AssetMaterialization | dg.AssetCheckEvaluation] = []
        stages = [keys.stage(node, stage) for node in keys.datasets for stage in (*LOAD_STAGES, "pit")]
        stages += [keys.stage(node, "scd2") for node in keys.tracked]
        records = instance.get_asset_records(list({*keys.by_id.values(), *keys.upstream, *stages}))
        events = ((found.asset_entry.asset_key, found.asset_entry.last_materialization) for found in records)
        self._last = {key: event.asset_materialization for key, event in events if event}
        self._last_runs = {found.asset_entry.asset_key: found.asset_entry for found in records}
        self._abandoned: set[dg.AssetKey] = set()  # by a run that failed or was cancelled before it came to them
        self._half_checked: set[dg.AssetKey] = set()  # materialized by such a run
        self._versions = {key: self._tags(key).get(DATA_VERSION, NO_VERSION) for key in self._last}
        self._upstream_events = {
            entry.asset_key.to_user_string(): str(entry.last_materialization_storage_id)
            for entry in (found.asset_entry for found in records)
            if entry.asset_key in keys.upstream and entry.last_materialization
        }
        for key in keys.upstream - self._last.keys():
            for found in instance.fetch_observations(key, limit=1).records:
                tags = found.asset_observation.tags if found.asset_observation else {}
                self._versions[key] = tags.get(DATA_VERSION, NO_VERSION)

    def note_broken_runs(self) -> None:
        """Dagster shows such a run's assets as failed and their checks as not run, even those it never touched."""
        ids = list({entry.last_run_id for entry in self._last_runs.values() if entry.last_run_id})
        ended = [dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]
        broken = {run.run_id for run in self.instance.get_runs(dg.RunsFilter(ids, statuses=ended))} if ids else set()
        for key, entry in self._last_runs.items():
            if entry.last_run_id in broken:
                reached = entry.last_materialization and entry.last_materialization.run_id == entry.last_run_id
                (self._half_checked if reached else self._abandoned).add(key)

    def send(self) -> None:
        events, self.events = self.events, []
        for event in events:
            self.instance.report_runless_asset_event(event)

    def version(self, key: dg.AssetKey) -> str:
        return self._versions.get(key, NO_VERSION)

    def note_version(self, key: dg.AssetKey, version: str) -> None:
        self._versions[key] = version

    def input_versions(self, node: Node, key: dg.AssetKey) -> dict[str, str]:
        """Dagster reads these before a step begins, when the skipped parents still have their old ones."""
        if is_observed(node):
            return {_input_tag(self.keys.by_id[node.id]): self.version(self.keys.by_id[node.id])}
        is_pit = key == self.keys.stage(node, "pit")
        parents = [self.keys.stage(node, "scd2")] if is_pit else self.keys.parents(node)
        return {_input_tag(parent): self.version(parent) for parent in parents}

    def show_deliveries(self, dataset: Dataset, *, untroubled: bool = False) -> None:
        """Every event on a delivery shows in the quarantine's version. If `untroubled`, a failure shown is cleared."""
        moved = [
            stage
            for stage, key in dataset.key.items()
            if self.version(key) != dataset.version(stage) or (untroubled and key in self._abandoned)
        ]
        if not (moved and dataset.known):
            return
        about, landing = dataset.latest(), dataset.key["landing"]
        stages = [stage for stage in LOAD_STAGES if stage != "scd2" or stage in moved]
        for stage in stages:
            inputs = {} if stage == "landing" else {_input_tag(landing): dataset.version("landing")}
            said = "; ".join(f"{found.tag} is {found.status}" for found in about)
            described = {**dataset.metadata(about), **(dataset.stage(stage, about).measured or {})}
            self._materialize(dataset.key[stage], said, described, {DATA_VERSION: dataset.version(stage), **inputs})
        names = [SETTLED, *(name for name, (stage, *_) in CHECKS.items() if stage in stages)]
        self.events += map(evaluation, dataset.results(names))

    def show_captures(self, captures: Captures, *, is_current: bool, scanned: bool) -> None:
        """Shows each that Dagster lacks. `is_current`: the last is what the table was last seen to hold."""
        key, new = captures.key, captures.since(self.version(captures.key))
        seen = {tag: value for tag, value in self._tags(key).items() if tag.startswith(INPUT_VERSION)}
        inputs = self.input_versions(captures.source, key) if is_current and (new or scanned) else seen
        for capture in new:
            self.show_capture(captures, capture, inputs)
        if not new and (inputs != seen or key in self._abandoned):
            self.show_capture(captures, captures.last, inputs)

    def show_capture(self, captures: Captures, capture: Delivery, inputs: Mapping[str, str]) -> None:
        is_new = capture.tag != self.version(captures.key)
        said = f"{capture.tag} is captured" if is_new else f"No change since {capture.tag}"
        described = captures.metadata(capture, is_new=is_new)
        self._materialize(captures.key, said, described, {DATA_VERSION: capture.tag, **inputs})

    def show_record(self, node: Node, key: dg.AssetKey, record: Record, describer: Describer, *, scanned: bool) -> bool:
        """Returns whether Dagster was behind. Unless observed sources were `scanned`, their versions stay as seen."""
        own, tags, last = key == self.keys.by_id[node.id], self._tags(key), self._last.get(key)
        due = {**self.input_versions(node, key), DATA_VERSION: record.verified_hash}
        if not scanned:
            due |= {tag: tags[tag] for tag in map(_input_tag, self.keys.upstream) if tag in tags and tag in due}
        if own and (code_version := self.keys.code_version(node)):
            due[CODE_VERSION] = code_version
        shown = {tag: value for tag, value in tags.items() if tag in due or tag.startswith(INPUT_VERSION)}
        generation = last.metadata.get("generation") if last else None
        same_rows = last is not None and (generation is None or generation.value == record.generation)
        drift = last.metadata.get("drift") if last else None
        same_drift = (drift.value if drift else None) == describer.drift(record).get("drift")
        if shown == due and same_rows and same_drift and key not in self._abandoned:
            self.events += self._other_verdicts(node, key, record) if own else ()
            return False
        described = describer.describe(record) if own else {"generation": record.generation}
        self._materialize(key, f"Verified by the run {record.run_id}.", described, due)
        results = {found.check_name: evaluation(found) for found in checks.recorded_results(self.keys, node, record)}
        results = results if own else {}
        if same_rows and (record.action in ("skipped", "pinned") or tags.get(DATA_VERSION) == record.verified_hash):
            names = [spec.name for spec in checks.check_specs(self.keys, node)] if own else [checks.ONE_ROW_PER_KEY]
            for earlier in self._earlier_results(key, names):
                if earlier.check_name not in results or results[earlier.check_name].passed == earlier.passed:
                    results[earlier.check_name] = earlier
        self.events += results.values()
        return True

    def _other_verdicts(self, node: Node, key: dg.AssetKey, record: Record) -> Iterator[dg.AssetCheckEvaluation]:
        """The ledger's results where Dagster has others. A test can come out otherwise on the same rows."""
        recorded = {str(found.check_name): found for found in checks.recorded_results(self.keys, node, record)}
        for history in self._histories(key, list(recorded)) if recorded else ():
            result, last = recorded[history.asset_check_key.name], history.last_completed_check_execution_record
            shown = last.evaluation.passed if last and last.evaluation else None
            if shown != result.passed or (key in self._half_checked and not _has_run(history)):
                yield evaluation(result)

    def _histories(self, key: dg.AssetKey, names: list[str]) -> Iterable[Any]:
        wanted = [dg.AssetCheckKey(key, name) for name in names]
        return self.instance.event_log_storage.get_asset_check_summary_records(wanted).values()

    def _earlier_results(self, key: dg.AssetKey, names: list[str]) -> Iterator[dg.AssetCheckEvaluation]:
        for found in self._histories(key, names):
            if (last := found.last_completed_check_execution_record) and last.evaluation:
                origin = {"checked_by_run": dg.MetadataValue.dagster_run(last.run_id)} if last.run_id else {}
                yield evaluation(last.evaluation, origin)

    def _materialize(self, key: dg.AssetKey, said: str, metadata: Mapping[str, Any], tags: dict[str, str]) -> None:
        # Dagster wants an event for each input, and reads it only where that has partitions.
        parents = [tag.removeprefix(INPUT_VERSION) for tag in tags if tag.startswith(INPUT_VERSION)]
        tags = tags | {f"{INPUT_EVENT}{parent}": self._upstream_events.get(parent, "NULL") for parent in parents}
        tags = {CODE_VERSION: "verified", "dagster/data_version_is_user_provided": "true", **tags}
        self.events.append(event := dg.AssetMaterialization(key, said, metadata, tags=tags))
        self._last[key], self._versions[key] = event, tags[DATA_VERSION]

    def _tags(self, key: dg.AssetKey) -> Mapping[str, str]:
        last = self._last.get(key)
        return (last.tags if last else None) or {}


def evaluation(result: Any, more: Mapping[str, Any] | None = None) -> dg.AssetCheckEvaluation:
    """A check's result as an event outside any run, which Dagster takes to be of the latest materialization."""
    return dg.AssetCheckEvaluation(
        asset_key=result.asset_key,
        check_name=result.check_name,
        passed=result.passed,
        severity=result.severity,
        description=result.description,
        metadata={**result.metadata, **(more or {})},
    )


def _has_run(history: Any) -> bool:
    """Whether a check has a result from the last run that was to give one."""
    last = history.last_check_execution_record
    return last is not None and last == history.last_completed_check_execution_record


def _input_tag(parent: dg.AssetKey) -> str:
    return f"{INPUT_VERSION}{parent.to_user_string()}"
