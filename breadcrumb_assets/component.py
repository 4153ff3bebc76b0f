"""Offers `build_defs` as a Dagster component, set up from a `defs.yaml` as dagster-dbt's is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, get_type_hints

import dagster as dg
from dagster_dbt import DagsterDbtTranslator, DagsterDbtTranslatorSettings, DbtProjectComponent

from breadcrumb_assets.defs import build_defs
from breadcrumb_resources.keys import NAME

Status = Literal["RUNNING", "STOPPED"]
if TYPE_CHECKING:
    Translation = Callable[[dg.AssetSpec, Mapping[str, Any]], dg.AssetSpec] | None
else:  # its annotation tells Dagster how to read the field from YAML
    Translation = get_type_hints(DbtProjectComponent, include_extras=True)["translation"]


@dataclass
class BreadcrumbsComponent(dg.Component, dg.Resolvable):
    """A dbt project with Data Breadcrumbs: its deliveries, history, models, checks, jobs, sensors and schedule.

    `project` is the project's folder, from that of `defs.yaml`. `translation` and `translation_settings` are as in
    dagster-dbt's `DbtProjectComponent`, and the others as in `build_defs`.
    """

    project: str
    target: str | None = None
    name: str = NAME
    key_prefix: str = ""
    select: str | None = None
    exclude: str | None = None
    translation: Translation = None
    translation_settings: DagsterDbtTranslatorSettings = field(default_factory=DagsterDbtTranslatorSettings)
    default_sensor_status: Status = "RUNNING"
    default_schedule_status: Status = "RUNNING"

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        return build_defs(
            (context.path if context.path.is_dir() else context.path.parent) / self.project,
            self.target,
            name=self.name,
            key_prefix=self.key_prefix,
            dagster_dbt_translator=_Translator(self.translation_settings, self.translation),
            select=self.select,
            exclude=self.exclude,
            default_sensor_status=dg.DefaultSensorStatus(self.default_sensor_status),
            default_schedule_status=dg.DefaultScheduleStatus(self.default_schedule_status),
        )


class _Translator(DagsterDbtTranslator):
    """dagster-dbt's translator, with the component's `translation` applied to each spec."""

    def __init__(self, settings: DagsterDbtTranslatorSettings, translation: Translation) -> None:
        super().__init__(settings)
        self.translation = translation

    def get_asset_spec(self, manifest: Mapping[str, Any], unique_id: str, project: Any) -> dg.AssetSpec:
        spec = super().get_asset_spec(manifest, unique_id, project)
        entry = manifest["nodes"].get(unique_id) or manifest["sources"].get(unique_id)
        return self.translation(spec, entry) if self.translation and entry else spec
