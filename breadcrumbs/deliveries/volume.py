"""Uses a Unity Catalog volume as the landing folder. Where it is not mounted, a local mirror stands in for it."""

import json
import os
from pathlib import Path

from breadcrumbs.deliveries.control import control_beside
from breadcrumbs.files import write_whole
from breadcrumbs.parsed import ParsedProject


def is_remote(project: ParsedProject) -> bool:
    on_volume = project.settings.landing.startswith("/Volumes/") and not project.landing.exists()
    return on_volume and project.has_workspace


def local_folder(project: ParsedProject, dataset: str) -> Path:
    return (project.work_dir / "landing" if is_remote(project) else project.landing) / dataset


def fetch(project: ParsedProject, dataset: str) -> Path:
    """The dataset's folder on this machine, up to date. Only files that have changed are downloaded."""
    folder = local_folder(project, dataset)
    if not is_remote(project):
        return folder
    from breadcrumbs.warehouse.databricks_api import Workspace

    workspace, remote = Workspace(project), f"{project.landing}/{dataset}"
    with project.lock("mirror"):
        index = project.work_dir / f"mirror-{dataset}.json"
        had, listed = json.loads(index.read_bytes()) if index.exists() else {}, workspace.files(remote)
        stale = [name for name, stamp in listed.items() if had.get(name) != stamp or not (folder / name).exists()]
        # Everything is downloaded before anything shows, so that no folder is seen with half of its parts.
        spare = {name: project.work_dir / "downloads" / dataset / name for name in stale}
        for name, path in spare.items():
            workspace.download(f"{remote}/{name}", path)
        for name, path in spare.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            os.utime(path, (listed[name][1] / 1000,) * 2)
            path.replace(folder / name)
        for name in had.keys() - listed.keys():
            (folder / name).unlink(missing_ok=True)
        write_whole(index, json.dumps(listed))
    return folder


def send(project: ParsedProject, dataset: str, path: Path) -> Path:
    """Moves a delivery from the mirror to the volume, and says where it now is."""
    if not is_remote(project):
        return path
    from breadcrumbs.warehouse.databricks_api import Workspace

    workspace, remote = Workspace(project), project.landing / dataset
    parts = [part for part in sorted(path.rglob("*")) if part.is_file()] if path.is_dir() else [path]
    files, flag = [*filter(None, [control_beside(path)]), *parts], f"{remote / path.name}/.upload.partial"
    try:
        if path.is_dir():
            workspace.upload(flag, Path(os.devnull))
        for file in files:
            workspace.upload(str(remote / file.relative_to(path.parent)), file)
        if path.is_dir():
            workspace.delete(flag)
    finally:
        for file in files:
            file.unlink()
    return remote / path.name
