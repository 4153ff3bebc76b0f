"""Timing and reporting. A figure is always a ratio of two things measured in turn, in one run."""

import os
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    peak: int  # bytes of memory, in the largest of its processes


def cost_of(command: Sequence[str | Path], folder: Path) -> Cost:
    """Runs a command from its start to its exit, which must be a success."""
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        printed = process.stdout and process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(printed)
    return Cost(time.perf_counter() - start, usage.ru_maxrss * 1024)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best_of(repeats: int, *sides: Callable[[], object]) -> list[float]:
    """Each side's fastest time. The sides take turns, so that a busy moment falls on all of them."""
    rounds = [[seconds(side) for side in sides] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def report(name: str, ours: float, baseline: float, *, at_most: float | None = None, unit: str = "s") -> None:
    ratio = ours / baseline
    verdict = "" if at_most is None else f"  target {at_most:.3g}x: {'met' if ratio <= at_most else 'MISSED'}"
    print(f"{name}: {ours:.3f} {unit} / {baseline:.3f} {unit} = {ratio:.3g}x{verdict}", flush=True)
