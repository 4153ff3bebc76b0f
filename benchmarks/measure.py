"""Timing and reporting. A figure is always a ratio of two things measured in turn, in one run."""

import time
from collections.abc import Callable


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def best_of(repeats: int, *sides: Callable[[], object]) -> list[float]:
    """Each side's fastest time. The sides take turns, so that a busy moment falls on all of them."""
    rounds = [[seconds(side) for side in sides] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def report(name: str, ours: float, baseline: float, *, at_most: float | None = None) -> None:
    ratio = ours / baseline
    verdict = "" if at_most is None else f"  target {at_most:.3g}x: {'met' if ratio <= at_most else 'MISSED'}"
    print(f"{name}: {ours:.3f} s / {baseline:.3f} s = {ratio:.3g}x{verdict}", flush=True)
