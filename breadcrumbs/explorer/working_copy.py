"""Opens the project for one request. While dbt cannot parse it, the last version that it could parse stands in."""

import json
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from breadcrumbs.declared.manifest import Manifest, Node
from breadcrumbs.declared.survey import Survey, files_state, last_survey, project_files
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.project import Project


class Opened(Project):
    """The project as requests share it, for as long as its files stay as they are."""

    fault: BreadcrumbsError | None = None  # why its files, as they are now, cannot be parsed

    @cached_property
    def remembered(self) -> dict[str, dict[Hashable, Any]]:
        """What requests have worked out, under the ledger's stamp. See `Visit.remember`."""
        return {}


class WorkingCopy:
    """The project's files as they last parsed."""

    def __init__(self, project: Project) -> None:
        self._dir, self._target = project.dir, project.target
        self._last: Opened | None = None

    def open(self) -> Opened:
        """Gives the project, read again if a file or the environment has changed."""
        project, last = Opened(self._dir, self._target), self._last
        is_unedited = last and files_state(project, last.survey) == last.survey.files_state
        if last and is_unedited and last.environment == project.environment:
            return last
        try:
            _ = project.manifest
        except BreadcrumbsError as fault:
            survey, path = last_survey(project), project.work_dir / "manifest.json"
            if survey is None or not path.exists():
                raise
            project.fault, project.survey = fault, replace(survey, files_state=files_state(project, survey))
            project.manifest = _last_manifest(project, survey, path)
        self._last = project
        return project


def _last_manifest(project: Project, survey: Survey, path: Path) -> Manifest:
    """Adds the marks that the YAML files have now, so that a fault elsewhere does not keep a new one from masking."""
    data = json.loads(path.read_bytes())
    nodes = {node.name: node for node in Manifest(data).nodes.values()}
    for file in (file for file in project_files(project, survey) if file.suffix in (".yml", ".yaml")):
        for name, column in _declared_columns(file):
            if name in nodes and (marked := replace(nodes[name], entry={"columns": {column["name"]: column}}).pii):
                _mark(nodes[name], *marked)
    manifest = Manifest(data, survey.named)
    try:
        return manifest.with_python_assets(project.settings.python_assets)
    except BreadcrumbsError:
        return manifest


def _mark(node: Node, name: str) -> None:
    columns: Any = node.entry["columns"]
    column = columns.setdefault(next((known for known in columns if known.lower() == name), name), {})
    column["tags"] = [*(column.get("tags") or ()), "pii"]


def _declared_columns(file: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    try:
        declared = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError:
        return
    tables = [(one["name"], one) for kind in ("models", "seeds", "snapshots") for one in _named(declared, kind)]
    for source in _named(declared, "sources"):
        tables += [(f"{source['name']}.{one['name']}", one) for one in _named(source, "tables")]
    yield from ((name, column) for name, table in tables for column in _named(table, "columns"))


def _named(parent: object, key: str) -> list[dict[str, Any]]:
    entries = parent.get(key) if isinstance(parent, dict) else None
    found = entries if isinstance(entries, list) else []
    return [entry for entry in found if isinstance(entry, dict) and isinstance(entry.get("name"), str)]
