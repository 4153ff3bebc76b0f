"""Drives definitions in this process as the daemon does, and reads them as the web server does."""

import asyncio

import dagster as dg
from dagster._core.definitions.data_version import CachingStaleStatusResolver
from dagster._core.loader import LoadingContextForTest

from breadcrumb_assets import build_defs


def key(name):
    return dg.AssetKey(name.split("/"))


def names(keys):
    return {found.to_user_string() for found in keys}


class Daemon:
    def __init__(self, folder, instance, defs=None, name="breadcrumbs"):
        self.folder, self.instance, self.name, self.cursors = folder, instance, name, {}
        self.defs = defs or build_defs(folder.dir)

    def tick(self, name):
        sensor = self.defs.resolve_sensor_def(f"{self.name}_{name}")
        context = dg.build_sensor_context(self.instance, cursor=self.cursors.get(name), definitions=self.defs)
        found = sensor.evaluate_tick(context)
        self.cursors[name] = found.cursor
        return found.run_requests[0] if found.run_requests else found.skip_message

    def launch(self, job, request):
        job = self.defs.resolve_job_def(f"{self.name}_{job}")
        return job.execute_in_process(
            instance=self.instance, asset_selection=request.asset_selection, tags=request.tags, raise_on_error=False
        )

    def materialize(self, *assets, **tags):
        """As a person does on the graph."""
        return self.defs.resolve_implicit_global_asset_job_def().execute_in_process(
            instance=self.instance,
            asset_selection=[key(name) for name in assets],
            tags={f"breadcrumbs/{name}": value for name, value in tags.items()},
            raise_on_error=False,
        )

    def configured(self, job, op, **config):
        job = self.defs.resolve_job_def(f"{self.name}_{job}")
        return job.execute_in_process({"ops": {op: {"config": config}}}, self.instance, raise_on_error=False)

    def latest(self, name):
        return self.instance.get_latest_materialization_event(key(name)).asset_materialization

    def unsynced(self):
        graph = self.defs.resolve_asset_graph()
        resolver = CachingStaleStatusResolver(self.instance, graph, LoadingContextForTest(self.instance))
        return names(found for found in graph.materializable_asset_keys if resolver.get_status(found).value != "FRESH")

    def unpassed(self):
        """The checks that the graph does not count as passed."""

        def passed(check):
            found = self.instance.get_latest_asset_check_evaluation_record(check)
            current = found and asyncio.run(found.targets_latest_materialization(LoadingContextForTest(self.instance)))
            return current and found.status.value == "SUCCEEDED"

        return names(check for check in self.defs.resolve_asset_graph().asset_check_keys if not passed(check))


def error_of(result):
    [event] = result.get_step_failure_events()
    return event.step_failure_data.error.message
