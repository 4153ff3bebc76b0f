"""Closing and verifying the example, against a plain `dbt build`: `python -m benchmarks.close [ORDER_LINES...]`.

Each command is timed once, and the close is not signed. The warehouse may use 1 GB, and the verifier's own DuckDB 4 GB.
Both spill to disk beyond that.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.measure import MIB, cost_of, report
from benchmarks.scoped import BIN, plain_twin
from breadcrumb_assets.example import write_example

COMMANDS: dict[str, tuple[list[str], float | None]] = {
    "close": (["close", "now"], 4),
    "close --verify": (["close", "now", "--verify"], 4),
    "evidence --with-data": (["evidence", "now", "--out", "now.zip", "--with-data"], None),
    "verify-evidence": (["verify-evidence", "now.zip"], 4),
}


def compare(order_lines: int, folder: Path) -> None:
    ours, plain = folder / "ours", folder / "plain"
    write_example(ours, order_lines)
    profile = ours / "profiles.yml"
    profile.write_text(profile.read_text().replace("threads: 2", "threads: 2\n      settings: {memory_limit: 1GB}", 1))
    cost_of([BIN / "breadcrumbs", "run"], ours)
    plain_twin(ours, plain)
    baseline = min(cost_of([BIN / "dbt", "build"], plain) for _ in range(2))
    for name, (arguments, target) in COMMANDS.items():
        cost = cost_of([BIN / "breadcrumbs", *arguments], ours)
        label = f"{order_lines:,} lines, {name} ({cost.peak / MIB:,.0f} MiB)"
        report(label, cost.seconds, baseline.seconds, at_most=target)


if __name__ == "__main__":
    for size in [int(size) for size in sys.argv[1:]] or [10**7]:
        with tempfile.TemporaryDirectory() as temporary:
            compare(size, Path(temporary))
