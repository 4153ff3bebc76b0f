"""What the auditor's questions cost on the example, against a plain dbt build of the models on their path.

Ours is the first answer after a release, in a fresh process. Neither side's start-up counts: our clock starts once the
project is read, and dbt's time is the one that it reports for its nodes.

The release affects 0.5% of rows, after a close. The fastest of three processes counts.
"""

import datetime as dt
import json
import multiprocessing
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import duckdb
from breadcrumb_example.generate import countries

from benchmarks.measure import cost_of, report, seconds
from benchmarks.scoped import BIN, plain_twin
from breadcrumb_assets.example import write_example
from breadcrumbs.deliveries import deliver
from breadcrumbs.explain import open_workspace
from breadcrumbs.project import Project
from breadcrumbs.questions.follow import follow
from breadcrumbs.questions.sides import find_side
from breadcrumbs.questions.why_changed import why_changed
from breadcrumbs.questions.why_missing import why_missing
from breadcrumbs.rows import Gap
from breadcrumbs.rows.recorded import Workspace
from breadcrumbs.sql.text import literal

ORDER_LINES = 10_000_000
QUARANTINED, PRESENT = "order_id = 11 and line_no = 2", "order_id = 7 and line_no = 1"


def whole(gaps: Sequence[Gap]) -> None:
    if gaps:
        sys.exit(f"An incomplete answer is not timed: {gaps}")


def missing(workspace: Workspace, where: str) -> None:
    whole(why_missing(find_side(workspace), "int_order_lines", where).gaps)


def followed(workspace: Workspace) -> None:
    trail = follow(find_side(workspace), "erp.order_lines", PRESENT)
    # The example's pandas asset is always a named gap, and is no part of the baseline.
    whole([gap for gap in trail.gaps if gap.model != "customer_tiers"])
    for model in trail.models:
        model.page(0, 5)


def changed(workspace: Workspace) -> None:
    sides = find_side(workspace, "october"), find_side(workspace)
    found = why_changed(*sides, "revenue_by_country", "revenue_usd", "country_name = 'Czechia'")
    whole(found.gaps)
    found.causes.page(0, 10)


def plain_build(plain: Path, selector: str) -> float:
    cost_of([BIN / "dbt", "run", "--select", selector], plain)
    return float(json.loads((plain / "target" / "run_results.json").read_text())["elapsed_time"])


def ask(project: Project, question: Callable[[Workspace], None]) -> None:
    with project.warehouse(read_only=True) as warehouse:
        question(open_workspace(project, warehouse))


def ask_twice(directory: Path, question: Callable[[Workspace], None]) -> list[float]:
    project = Project(directory)
    _ = project.manifest
    return [seconds(partial(ask, project, question)) for _ in range(2)]


def first_and_later(project: Project, question: Callable[[Workspace], None], checked: Path) -> list[float]:
    """Gives the fastest of three fresh processes, each knowing only of the tables that were `checked` before."""
    rounds, kept = [], project.work_dir / "verified"
    for _ in range(3):
        shutil.rmtree(kept)
        shutil.copytree(checked, kept)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            rounds.append(fresh.submit(ask_twice, project.dir, question).result())
    return [min(times) for times in zip(*rounds, strict=True)]


def compare(order_lines: int, folder: Path) -> None:
    ours, plain, release = folder / "ours", folder / "plain", folder / "release.csv"
    write_example(ours, order_lines)
    cost_of([BIN / "breadcrumbs", "run"], ours)
    cost_of([BIN / "breadcrumbs", "close", "october", "--cut", "2025-10-31"], ours)
    plain_twin(ours, plain)
    project = Project(ours)
    rows = countries({"TR": "Türkiye", "CZ": "Czechia"})
    duckdb.execute(f"copy ({rows}) to {literal(str(release))}")
    deliver(project, "refdata.country", release, dt.date(2025, 11, 1))
    cost_of([BIN / "breadcrumbs", "run"], ours)
    sealed, nothing = shutil.copytree(project.work_dir / "verified", folder / "sealed"), folder / "nothing"
    nothing.mkdir()
    questions = (
        ("why-missing, a quarantined line", partial(missing, where=QUARANTINED), "+int_order_lines", 0.1),
        ("why-missing, a line never delivered", partial(missing, where="order_id = -1"), "+int_order_lines", 0.1),
        ("follow, one line", followed, "source:erp.order_lines+", 0.1),
        ("why-changed, since a close", changed, "+revenue_by_country", 0.5),
    )
    for name, question, selector, target in questions:
        first, later = first_and_later(project, question, sealed)
        report(f"{name} (later answers {later:.2f} s)", first, plain_build(plain, selector), at_most=target)
    first, _ = first_and_later(project, changed, nothing)
    report("why-changed, since a close that another folder sealed", first, plain_build(plain, "+revenue_by_country"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        compare(int(sys.argv[1]) if sys.argv[1:] else ORDER_LINES, Path(temporary))
