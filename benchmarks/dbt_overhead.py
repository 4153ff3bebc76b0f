"""What tracing adds to a whole `dbt build` of 300 small models, where the hook's own work shows most."""

import tempfile
from functools import partial
from pathlib import Path

from benchmarks.generated_project import write_project
from benchmarks.measure import best_of, report
from breadcrumbs.declared.dbt_command import run_dbt
from breadcrumbs.project import Project


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        traced, plain = Path(folder, "traced"), Path(folder, "plain")
        for directory in (traced, plain):
            write_project(directory, 300)
        (traced / "breadcrumbs.yml").touch()
        builds = [
            partial(run_dbt, Project(directory), ["build"], directory / "target") for directory in (traced, plain)
        ]
        best_of(1, *builds)  # the first build parses the project
        report("dbt build of 300 models, traced over plain", *best_of(2, *builds), at_most=1.15)


if __name__ == "__main__":
    main()
