"""A bad month, against the real daemon, web server and explorer: `python -m tests.soak [SEED [postgres]]`.

It exits 0 only if nothing is amiss.
"""

import datetime as dt
import hashlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import dagster as dg

from benchmarks.postgres_server import postgres_server
from breadcrumb_assets.instance import dagster_home
from breadcrumbs.state.ledger.journal import REPEATED, Journal
from tests.postgres import for_the_example
from tests.servers import BREADCRUMBS, answers, serving, wait_for
from tests.support import Folder

DELIVERIES = 60
PAUSE, LULL = 3, 40  # seconds between them; after every tenth there is time for a build
MODEL = "models/marts/revenue_by_country.sql"
KILLS = {5: "multiprocessing.spawn", 12: "dbt.cli.main", 36: "multiprocessing.spawn", 52: "dbt.cli.main"}
KINDS = ("next",) * 5 + ("late", "late", "correction", "correction", "duplicate", "half-written", "garbage")
# dataset -> the column that changes, and its values
CHANGES = {
    "refdata.country": (1, ("North", "South", "East", "West")),
    "crm.customers": (4, ("0", "1")),
    "erp.orders": (3, ("paid", "open", "cancelled")),
    "erp.order_lines": (3, ("1", "2", "3", "0")),
}


class Sender:
    """Writes straight into the landing folder, as a transfer job does."""

    def __init__(self, folder, pick):
        self.landing, self.pick = folder.dir / "landing", pick
        self.lines = {name: max((self.landing / name).glob("*.csv")).read_text().splitlines() for name in CHANGES}
        self.days = {name: [] for name in CHANGES}
        self.sent = {}

    def send(self, number):
        pick, dataset = self.pick, self.pick.choice(list(CHANGES))
        days, lines = self.days[dataset], self.lines[dataset]
        kind = pick.choice(KINDS) if days else "next"
        day = {"late": pick.randrange(1, number * 2 + 2), "correction": pick.choice(days or [0])}.get(
            kind, number * 2 + 2
        )
        if kind == "duplicate":
            day = days[-1]
        else:
            column, values = CHANGES[dataset]
            for place in pick.sample(range(1, len(lines)), 2):
                fields = lines[place].split(",")
                fields[column] = pick.choice(values) + (str(number) if dataset == "refdata.country" else "")
                lines[place] = ",".join(fields)
        content = pick.randbytes(3000) if kind == "garbage" else "\n".join([*lines, ""]).encode()
        letters = "".join("abcdefghij"[int(digit)] for digit in str(number))
        path = self.landing / dataset / f"export_{letters}_{dt.date(2025, 10, 1) + dt.timedelta(day)}.csv"
        with path.open("wb", buffering=0) as file:
            pieces = 8 if kind == "half-written" else 1
            size = -(-len(content) // pieces)
            for piece in range(pieces):
                file.write(content[piece * size : (piece + 1) * size])
                time.sleep(0.7 * (pieces > 1))
        days.append(day)
        self.sent[dataset, path.name] = kind, hashlib.sha256(content).hexdigest()
        return f"{kind} {dataset}"


def group_members(group, sign):
    """The processes of a group that we started, whose command line has the sign."""
    listed = subprocess.run(["ps", "-eo", "pid,pgid,args", "-ww"], capture_output=True, text=True).stdout.splitlines()[
        1:
    ]
    rows = (line.split(None, 2) for line in listed)
    return [int(pid) for pid, pgid, command in rows if int(pgid) == group and sign in command]


def kill_a_run(group, sign):
    """One that has been at work for a moment."""

    def killed():
        found = group_members(group, sign)
        time.sleep(2)
        for pid in set(found) & set(group_members(group, sign)):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
                return True
        return False

    wait_for(killed, f"{sign} to kill")
    return f"killed {sign}"


def keep_reading(folder, explorer, stop, faults, reads):
    query = "select count(*) as n from exposure.customer_overview where trace is null"
    while not stop.wait(2):
        done = subprocess.run([BREADCRUMBS, "sql", query, "--json"], cwd=folder.dir, capture_output=True, text=True)
        if done.returncode or '"n": 0' not in done.stdout or not answers(explorer):
            faults.append(f"a reader got: {done.stdout}{done.stderr}")
        reads.append(done.returncode)


def the_month(folder, sender, logs, faults):
    stop, reads = threading.Event(), []
    with ExitStack() as dagster, serving([BREADCRUMBS, "explore"], folder.dir, logs / "explorer.log") as (explorer, _):
        _, ui = dagster.enter_context(serving([BREADCRUMBS, "ui"], folder.dir, logs / "ui.log"))
        reader = threading.Thread(target=keep_reading, args=(folder, explorer, stop, faults, reads), daemon=True)
        reader.start()
        for number in range(DELIVERIES):
            print(number + 1, sender.send(number), flush=True)
            if number in (15, 30):
                folder.edit(MODEL, *(("sum(quantity)", "sum(quantty)") if number == 15 else ("quantty", "quantity")))
            elif number in KILLS:
                if KILLS[number] == "dbt.cli.main":  # a run starts dbt only for code that has changed
                    folder.edit(MODEL, "sum(quantity)", "sum(quantity) + 0")
                print(kill_a_run(ui.pid, KILLS[number]), flush=True)
            elif number in (26, 45):
                dagster.close()  # kill -9 of the daemon, the web server and every run
                _, ui = dagster.enter_context(serving([BREADCRUMBS, "ui"], folder.dir, logs / "ui.log"))
            time.sleep(LULL if number % 10 == 9 else PAUSE)
        with dg.DagsterInstance.from_config(str(dagster_home(folder.project))) as instance:

            def at_rest():
                time.sleep(5)
                status = folder.json("status", expect=None)
                return not (status["pending"] or status["stale"]) and all(
                    run.is_finished for run in instance.get_runs()
                )

            wait_for(at_rest, "the sensors to finish everything", 600)
            print("Runs:", dict(Counter(f"{run.job_name} {run.status.value}" for run in instance.get_runs())))
        stop.set()
        reader.join()
    print(f"Reads: {len(reads)}")


def the_reckoning(folder, sender, faults):
    with folder.project.warehouse(read_only=True, patience=5) as warehouse:
        entries = [entry for entry in Journal.read(warehouse).entries if entry.event in ("delivered", REPEATED)]
    for (dataset, name), (kind, digest) in sender.sent.items():
        found = [entry for entry in entries if (entry.dataset, entry.name) == (dataset, name)]
        if len(found) != 1 or (found[0].event != REPEATED and found[0].files[0]["sha256"] != digest):
            faults.append(f"{dataset}/{name} ({kind}) is in the ledger {len(found)} times, or not whole")
        elif (found[0].status == "refused") != (kind == "garbage") and kind != "duplicate":
            faults.append(f"{dataset}/{name} ({kind}) is {found[0].status}: {found[0].reason}")
    print("Deliveries:", dict(Counter(entry.status if entry.event != REPEATED else REPEATED for entry in entries)))
    for entry in (entry for entry in entries if entry.status == "refused" and entry.event != REPEATED):
        folder.cli("reject", entry.tag, "--why", "garbage")  # until someone does, it is a gap
    faults += folder.json("reconcile", expect=None)["gaps"]
    final = folder.json("run", "--verify", expect=None)
    faults += [f"{model['name']} was left to build" for model in final["models"] if model["action"] != "skipped"]
    faults += [] if final["verified"]["same"] else [f"not a full rebuild: {final['verified']}"]


def main(seed=1, engine="duckdb"):
    with ExitStack() as servers:
        if engine == "postgres":
            os.environ.update(for_the_example(servers.enter_context(postgres_server("")).new_database()))
        return soak(int(seed))


def soak(seed):
    home, faults = Path(tempfile.mkdtemp(prefix="breadcrumbs-soak-")), []
    print(f"Seed {seed}, in {home}")
    subprocess.run([BREADCRUMBS, "demo", home / "example", "--size", "2000"], check=True, capture_output=True)
    folder = Folder(home / "example")
    sender = Sender(folder, random.Random(seed))
    the_month(folder, sender, home, faults)
    the_reckoning(folder, sender, faults)
    print("\n".join(faults) or "Every delivery is accounted for once, and every model equals a full rebuild.")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
