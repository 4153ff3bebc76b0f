"""A `run` of the example with nothing to do, against the same command in the first release. It needs git."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measure import best_of, report

FIRST_RELEASE = "f9b8098db424abfd77a3b38ccda1498c87627fe7"
INSTALLED_AS = {
    "resources": "breadcrumb_resources",
    "sensors": "breadcrumb_sensors",
    "dbt_project": "breadcrumb_example",
}


def unpack_first_release(folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], check=True, capture_output=True).stdout
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    for name, installed in INSTALLED_AS.items():
        (folder / name).rename(folder / installed)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
    return folder


def breadcrumbs(code: Path | None, *arguments: str | Path) -> None:
    environment = {**os.environ, **({"PYTHONPATH": str(code)} if code else {})}
    command = [Path(sys.executable).with_name("breadcrumbs"), *arguments]
    subprocess.run(command, env=environment, check=True, capture_output=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary:
        sides = {Path(temporary, "now"): None, Path(temporary, "then"): unpack_first_release(Path(temporary, "code"))}
        for project, code in sides.items():
            breadcrumbs(code, "demo", project)
        runs = (partial(breadcrumbs, code, "run", "--project", project) for project, code in sides.items())
        report("a run with nothing to do, over the first release's", *best_of(7, *runs), at_most=1.2)


if __name__ == "__main__":
    main()
