"""Tells Dagster what the ledger says of assets that no run materialized: a skip, a decision, or work done elsewhere.

Dagster calls an asset stale when a parent's data version or its own code version is not the one that its last
materialization saw, and no observation clears that. So such an asset gets a materialization outside any run. Dagster
then hides its earlier check results, so those are given again.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import dagster as dg

from breadcrumb_assets import checks
from breadcrumb_assets.captures import Captures
from breadcrumb_assets.loads import CHECKS, SETTLED, Dataset
from breadcrumb_assets.shown_checks import checked_by, evaluation, is_missing, report
from breadcrumb_resources.findings import ONE_ROW_PER_KEY
from breadcrumb_resources.internals import last_check
from breadcrumb_resources.io_manager import Describer
from breadcrumb_resources.keys import LOAD_STAGES, Keys, is_observed
from breadcrumbs.declared.manifest import Node
from breadcrumbs.state.ledger.builds import Record
from breadcrumbs.state.ledger.journal import Delivery

DATA_VERSION, CODE_VERSION = "dagster/data_version", "dagster/code_version"
INPUT_VERSION, INPUT_EVENT = "dagster/input_data_version/", "dagster/input_event_pointer/"
NO_VERSION = "INITIAL"  # what Dagster takes for an asset that has none


class Mirror:
    """What Dagster shows, and the events that it lacks. Make it before reading the ledger, or a new event seems old."""

    def __init__(self, instance: dg.DagsterInstance, keys: Keys) -> None:
        self.instance = instance
        self.keys = keys
        self.events: list[dg.AssetMaterialization | dg.AssetCheckEvaluation] = []
        stages = [keys.stage(node, stage) for node in keys.datasets for stage in (*LOAD_STAGES, "pit")]
        stages += [keys.stage(node, "scd2") for node in keys.tracked]
        records = instance.get_asset_records(list({*keys.by_id.values(), *keys.upstream, *stages}))
        events = ((found.asset_entry.asset_key, found.asset_entry.last_materialization) for found in records)
        self._last = {key: event.asset_materialization for key, event in events if event}
        self._entries = {found.asset_entry.asset_key: found.asset_entry for found in records}
        self._abandoned: set[dg.AssetKey] = set()  # by a run that failed or was cancelled before it came to them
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
        """Notes the assets of failed and cancelled runs. Dagster shows them as failed, even those never touched."""
        ids = list({entry.last_run_id for entry in self._entries.values() if entry.last_run_id})
        ended = dg.RunsFilter(ids or None, statuses=[dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED])
        for record in self.instance.get_run_records(ended) if ids else ():
            self._abandoned |= self.planned_by(record.dagster_run.run_id)

    def planned_by(self, run_id: str) -> set[dg.AssetKey]:
        """Gives the assets that a run was the last to plan, and has not materialized."""
        return {
            key
            for key, entry in self._entries.items()
            if entry.last_run_id == run_id != getattr(entry.last_materialization, "run_id", None)
        }

    def send(self) -> None:
        events, self.events = self.events, []
        report(self.instance, events)

    def version(self, key: dg.AssetKey) -> str:
        return self._versions.get(key, NO_VERSION)

    def note_version(self, key: dg.AssetKey, version: str) -> None:
        self._versions[key] = version

    def input_versions(self, node: Node, key: dg.AssetKey) -> dict[str, str]:
        """Gives the tags for its parents' versions. Dagster's own are from before the step, and so may be old."""
        if is_observed(node):
            return {_input_tag(self.keys.by_id[node.id]): self.version(self.keys.by_id[node.id])}
        is_pit = key == self.keys.stage(node, "pit")
        parents = [self.keys.stage(node, "scd2")] if is_pit else self.keys.parents(node)
        return {_input_tag(parent): self.version(parent) for parent in parents}

    def show_deliveries(self, dataset: Dataset, *, untroubled: bool = False) -> None:
        """Shows a dataset's deliveries, if Dagster is behind. If `untroubled`, a failure shown is cleared."""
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
            described = {**dataset.metadata(about), **dataset.stage(stage, about).metadata}
            self._materialize(dataset.key[stage], said, described, {DATA_VERSION: dataset.version(stage), **inputs})
        names = [SETTLED, *(name for name, (stage, *_) in CHECKS.items() if stage in stages)]
        self.events += map(evaluation, dataset.results(names))

    def show_captures(self, captures: Captures, *, is_current: bool, scanned: bool) -> None:
        """Shows each capture that Dagster lacks. `is_current`: the last is what the table was last seen to hold."""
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
        """Shows a build, and says whether Dagster lacked it. Observed sources keep their versions unless `scanned`."""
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
            names = [spec.name for spec in checks.check_specs(self.keys, node)] if own else [ONE_ROW_PER_KEY]
            for earlier in self._earlier_results(key, names):
                if earlier.check_name not in results or _agree(results[earlier.check_name], earlier):
                    results[earlier.check_name] = earlier
        self.events += results.values()
        return True

    def _other_verdicts(self, node: Node, key: dg.AssetKey, record: Record) -> Iterator[dg.AssetCheckEvaluation]:
        """Yields the ledger's results where Dagster has others, or none."""
        made = self._entries[key].last_materialization_record if key in self._entries else None
        for result in checks.recorded_results(self.keys, node, record):
            last = last_check(self.instance, dg.AssetCheckKey(key, str(result.check_name)))
            if is_missing(self.instance, last, made) or (last and last.result and not _agree(last.result, result)):
                yield evaluation(result)

    def _earlier_results(self, key: dg.AssetKey, names: list[str]) -> Iterator[dg.AssetCheckEvaluation]:
        for name in names:
            if (last := last_check(self.instance, dg.AssetCheckKey(key, name))) and last.result:
                yield evaluation(last.result, checked_by(last.run_id))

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


def observation(key: dg.AssetKey, record: Record, tags: Mapping[str, str] | None = None) -> dg.AssetObservation:
    """Says why an asset was skipped, or what a source was seen to be."""
    said: dict[str, Any] = {"action": record.action, "reason": record.reason, "prov_hash": record.verified_hash}
    said["src_set"] = dg.MetadataValue.json(list(record.verified_for))
    return dg.AssetObservation(key, description=record.reason or None, metadata=said, tags=tags)


def _agree(one: Any, other: Any) -> bool:
    """Whether two results of a check have the same verdict."""
    return one.passed == other.passed and (one.passed or one.severity == other.severity)


def _input_tag(parent: dg.AssetKey) -> str:
    return f"{INPUT_VERSION}{parent.to_user_string()}"
