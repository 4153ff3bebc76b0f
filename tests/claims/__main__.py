"""Edits generated projects 300 times: `python -m tests.claims [FIRST_SEED]`. It exits 0 only if nothing is amiss."""

import sys
import tempfile
import time
from pathlib import Path

from tests.claims.generated_project import PROJECTS_PER_ROUND, GeneratedProject
from tests.claims.oracle import Oracle
from tests.warm_dbt import forking

ALONE, TOGETHER, SIZE = 12, 8, 8  # in each project: steps of one edit, steps of several, and how many that is


def main(first_seed):
    home, began, steps = Path(tempfile.mkdtemp(prefix="breadcrumbs-generated-")), time.monotonic(), []
    for seed in range(first_seed, first_seed + PROJECTS_PER_ROUND):
        print(f"Seed {seed}, in {home / str(seed)}", flush=True)
        generated, storage = GeneratedProject(seed), ("shared", "inline")[seed % 2]
        for step in Oracle(generated, home / str(seed), storage).play(generated.series(ALONE, TOGETHER, SIZE)):
            steps.append(step)
            print("\n".join(step.faults) or f"ok: {', '.join(step.edits) or 'the first run'}", flush=True)
    kinds = {kind for step in steps for kind in step.edits}
    alone = {step.edits[0] for step in steps if len(step.edits) == 1}
    print(
        f"{sum(len(step.edits) for step in steps)} edits of {len(kinds)} kinds ({len(alone)} of them also alone), "
        f"in {len(steps)} runs and {time.monotonic() - began:.0f} s. "
        f"Stale models: {sum(len(step.stale) for step in steps)}. "
        f"Built without cause: {sum(len(step.needless) for step in steps)}. "
        f"Failed runs: {sum(bool(step.errors) for step in steps)}."
    )
    return any(step.faults for step in steps)


if __name__ == "__main__":
    with forking():
        sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 0))
