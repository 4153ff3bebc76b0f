from contextlib import contextmanager

import yaml

from breadcrumbs.conformance.sandbox import Sandbox
from breadcrumbs.declared.profile import Profile
from breadcrumbs.project import Project


def make_project(directory, connection=None, **settings):
    directory.mkdir(parents=True, exist_ok=True)
    outputs = {"dev": connection or {"type": "duckdb", "path": "warehouse.duckdb", "settings": {"threads": 1}}}
    (directory / "dbt_project.yml").write_text("name: box\nprofile: box\n")
    (directory / "profiles.yml").write_text(yaml.safe_dump({"box": {"target": "dev", "outputs": outputs}}))
    (directory / "breadcrumbs.yml").write_text(yaml.safe_dump({"settle_seconds": 0, **settings}))
    return open_project(directory)


def open_project(directory):
    """Opens a folder that `make_project` wrote, without starting dbt to resolve its profile."""
    project = Project(directory)
    outputs = yaml.safe_load((project.dir / "profiles.yml").read_text())["box"]["outputs"]
    project.profile = Profile("box", str(directory), "dev", ["dev"], outputs["dev"])
    return project


@contextmanager
def open_box(directory, **settings):
    project = make_project(directory, **settings)
    with project.warehouse() as warehouse:
        yield Sandbox(project, warehouse)
