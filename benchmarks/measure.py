"""Timing and reporting. A figure is always a ratio of two things measured in turn, in one run.

Unless a benchmark says otherwise, the two take turns and the fastest time of each counts.
"""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

MIB = 2**20


class Cost(NamedTuple):
    seconds: float
    peak: int  # bytes of memory, in the largest of its processes
    afterwards: float  # seconds more, until Dagster had the run


def cost_of(command: Sequence[str | Path], folder: Path) -> Cost:
    """Runs a command from its start to its exit, which must be a success. The next starts on an idle machine."""
    # A child's peak starts at its parent's, so a small process stands between.
    found = subprocess.run([sys.executable, __file__, *command], cwd=folder, capture_output=True, text=True)
    if found.returncode:
        raise SystemExit(found.stderr)
    took, peak = json.loads(found.stdout)
    return Cost(took, peak, seconds(lambda: _wait_for_dagster(folder)))


def _wait_for_dagster(folder: Path) -> None:
    while any(folder.glob(".breadcrumbs/work/*/backlog/*.json")):
        for failure in folder.glob(".breadcrumbs/work/*/backlog/failure.txt"):
            raise SystemExit(failure.read_text())
        time.sleep(0.1)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best_of(repeats: int, *sides: Callable[[], object]) -> list[float]:
    """Each side's fastest time. The sides take turns, so that a busy moment falls on all of them."""
    rounds = [[seconds(side) for side in sides] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def stored_bytes(engine: Any, tables: Sequence[str]) -> int:
    """Counts the blocks that some tables take in a DuckDB file."""
    parts = " union all ".join(f"from pragma_storage_info('{table}')" for table in tables)
    blocks = f"select count(distinct id) from ({parts}), unnest([block_id] || additional_block_ids) t(id) where id >= 0"
    [(size,)] = engine.execute(f"select ({blocks}) * block_size from pragma_database_size()").fetchall()
    return size


def report_release(name: str, ours: Cost, plain: Cost, at_most: float | None) -> None:
    report(name, ours.seconds, plain.seconds, at_most=at_most)
    report("  peak memory", ours.peak / MIB, plain.peak / MIB, at_most=1.3, unit="MiB")
    print(f"  Dagster had the run {ours.afterwards:.1f} s later", flush=True)


def report(name: str, ours: float, baseline: float, *, at_most: float | None = None, unit: str = "s") -> None:
    ratio = ours / baseline
    verdict = "" if at_most is None else f"  target {at_most:.3g}x: {'met' if ratio <= at_most else 'MISSED'}"
    print(f"{name}: {ours:.3f} {unit} / {baseline:.3f} {unit} = {ratio:.3g}x{verdict}", flush=True)


if __name__ == "__main__":
    took = seconds(lambda: subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True))
    print(json.dumps([took, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024]))
