"""Reviewing an edit of the example, against one plain `dbt build`: `python -m benchmarks.review [ORDER_LINES...]`.

Plain dbt builds the same models and tests, untraced, from plain tables that are filled off the clock. Building both
sides of a change that way would take twice its time. Each review is the whole command, after a new edit, so it includes
dbt's parse of the project. The two take turns, and each one's fastest round counts. Processor time is given too, since
it suffers less from a busy machine.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.measure import cost_of, report
from benchmarks.scoped import BIN, plain_twin
from breadcrumb_assets.example import write_example

MART = Path("models/marts/revenue_by_country.sql")
ROUNDS = 2
AMOUNT = "sum(line_amount_usd) as revenue_usd"
BUILT = ["revenue_by_country", "country_overview"]
# What takes the amount's place, the review's options, what it must build, and the target.
CASES: dict[str, tuple[str, list[str], list[str], float | None]] = {
    "an edit to one mart": ("sum(line_amount_usd) + {n} as revenue_usd", [], BUILT, 0.5),
    "the same against a git ref": ("sum(line_amount_usd) - {n} as revenue_usd", ["--against", "HEAD"], BUILT, None),
    "a comment": (f"{AMOUNT} /* {{n}} */", [], [], None),
}


def timed(command: Sequence[str | Path], folder: Path) -> tuple[float, float, str]:
    """Gives a command's seconds on the clock and on the processors, and what it printed."""

    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    began, before = time.perf_counter(), used()
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode and '"same"' not in done.stdout:
        raise SystemExit(done.stdout + done.stderr)
    return time.perf_counter() - began, used() - before, done.stdout


def compare(order_lines: int, folder: Path) -> None:
    ours, plain = folder / "ours", folder / "plain"
    write_example(ours, order_lines)
    cost_of([BIN / "breadcrumbs", "run"], ours)
    plain_twin(ours, plain)
    git = ["git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    for arguments in (["init"], ["add", "--", ":!landing", ":!*.duckdb"], ["commit", "--message", "The example"]):
        timed([*git, *arguments], ours)
    text, baseline, rounds = (ours / MART).read_text(), [], {name: list[tuple[float, float]]() for name in CASES}
    for number in range(1, ROUNDS + 1):
        baseline.append(timed([BIN / "dbt", "build"], plain)[:2])
        for name, (amount, options, built, _) in CASES.items():
            (ours / MART).write_text(text.replace(AMOUNT, amount.format(n=number)))
            seconds, processor, printed = timed([BIN / "breadcrumbs", "review", "--json", *options], ours)
            if (found := json.loads(printed))["built"] != built or found["gaps"] or found["same"] == bool(built):
                raise SystemExit(f"The review of {name} is wrong:\n{printed}")
            rounds[name].append((seconds, processor))
    for name, (_, _, built, target) in CASES.items():
        (seconds, processor), theirs = min(rounds[name]), min(baseline)
        report(f"{order_lines:,} lines, {name} ({len(built)} models built)", seconds, theirs[0], at_most=target)
        report("  processor time", processor, theirs[1])


if __name__ == "__main__":
    for size in [int(size) for size in sys.argv[1:]] or [10**7]:
        with tempfile.TemporaryDirectory() as temporary:
            compare(size, Path(temporary))
