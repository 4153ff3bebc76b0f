"""Asks dbt which nodes a selector matches."""

import json
import tempfile
from pathlib import Path

from breadcrumbs.declared.dbt_command import run_dbt
from breadcrumbs.project import Project
from breadcrumbs.util.digests import digest
from breadcrumbs.util.files import write_whole

KINDS = ("model", "seed", "snapshot", "source")


def selected(project: Project, selector: str) -> set[str]:
    """Gives their ids. The answer is kept until the project changes, since every run loads the definitions again."""
    path, fingerprint = project.work_dir / f"selected-{digest(selector)}.json", project.survey.fingerprint
    kept = json.loads(path.read_bytes()) if path.exists() else {}
    if not fingerprint or kept.get("fingerprint") != fingerprint:
        arguments = ["ls", "--quiet", "--select", selector, "--resource-type", *KINDS, "--log-level-file", "none"]
        with tempfile.TemporaryDirectory(prefix="dbt-", dir=project.work_dir) as folder:
            printed = run_dbt(project, [*arguments, "--output", "json", "--output-keys", "unique_id"], Path(folder))
        listed = (json.loads(line) for line in printed.splitlines() if line.startswith('{"unique_id"'))
        kept = {"fingerprint": fingerprint, "ids": [node["unique_id"] for node in listed]}
        write_whole(path, json.dumps(kept))
    return set(kept["ids"])
