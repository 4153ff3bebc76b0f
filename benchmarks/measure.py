"""Timing and reporting. A figure is always a ratio of two things measured in turn, in one run."""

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


def cost_of(command: Sequence[str | Path], folder: Path) -> Cost:
    """Runs a command from its start to its exit, which must be a success."""
    # A child's peak starts at its parent's, so a small process stands between.
    found = subprocess.run([sys.executable, __file__, *command], cwd=folder, capture_output=True, text=True)
    if found.returncode:
        raise SystemExit(found.stderr)
    return Cost(*json.loads(found.stdout))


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


def report(name: str, ours: float, baseline: float, *, at_most: float | None = None, unit: str = "s") -> None:
    ratio = ours / baseline
    verdict = "" if at_most is None else f"  target {at_most:.3g}x: {'met' if ratio <= at_most else 'MISSED'}"
    print(f"{name}: {ours:.3f} {unit} / {baseline:.3f} {unit} = {ratio:.3g}x{verdict}", flush=True)


if __name__ == "__main__":
    took = seconds(lambda: subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True))
    print(json.dumps([took, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024]))
