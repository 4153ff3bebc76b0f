"""Adds to a project's settings what dbt makes of its files."""

import json
from functools import cached_property
from pathlib import Path

from breadcrumbs.declared.config import ProjectConfig
from breadcrumbs.declared.manifest import Manifest
from breadcrumbs.declared.survey import Survey, fresh_survey
from breadcrumbs.engines import ENGINES, Capabilities, capabilities_of, require_engine


class ParsedProject(ProjectConfig):
    """A project's folder, settings and target, with its manifest and survey."""

    @property
    def is_supported(self) -> bool:
        return self.adapter in ENGINES

    @property
    def can(self) -> Capabilities:
        return capabilities_of(self.adapter)

    @cached_property
    def survey(self) -> Survey:
        require_engine(self)
        return fresh_survey(self)

    @property
    def manifest_path(self) -> Path:
        _ = self.survey  # which writes it
        return self.work_dir / "manifest.json"

    @cached_property
    def manifest(self) -> Manifest:
        parsed = Manifest(json.loads(self.manifest_path.read_bytes()), self.survey.named)
        return parsed.with_python_assets(self.settings.python_assets)
