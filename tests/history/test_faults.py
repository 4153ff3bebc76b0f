"""Real processes, killed or starved: a delivery is wholly in or wholly out, and the next run finishes it."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from breadcrumbs.engines import Native, connect, sole_builder
from breadcrumbs.engines.leases import build_lock
from breadcrumbs.errors import BusyError
from breadcrumbs.project import Project
from breadcrumbs.sql.text import Column, Relation
from breadcrumbs.state.ledger.journal import LOG, Delivery, Journal, commit
from breadcrumbs.util import clock
from tests.history.loader import declared
from tests.history.support import make_project

BEFORE, AFTER = [("a", "1"), ("b", "1")], [("a", "2"), ("c", "1")]


def start(project, *options, **environment):
    command = [sys.executable, "-m", "tests.history.loader", project.dir, *map(str, options)]
    root, pipe = Path(__file__).parents[2], subprocess.PIPE
    return subprocess.Popen(command, cwd=root, env=os.environ | environment, stdout=pipe, stderr=pipe, text=True)


def with_one_waiting(project):
    with project.warehouse() as warehouse:
        box = declared(project, warehouse)
        box.load(1, "k,v\na,1\nb,1")
        box.deliver(2, "k,v\na,2\nc,1\n,bad")
    return project


def state(project):
    with project.warehouse() as warehouse:
        box = declared(project, warehouse)
        return box.rows(), len(box.timeline()), len(box.quarantine())


def finish(project):
    with project.warehouse() as warehouse:
        box = declared(project, warehouse)
        box.load_pending()
        assert (box.in_force(), box.failed_checks()) == (box.tag(2), [])
        assert not [name for name in warehouse.names(LOG.relation(warehouse)) if "scratch" in name]
    assert state(project) == (AFTER, 4, 1)


@pytest.mark.parametrize("write", [*(pytest.param(n, marks=pytest.mark.slow) for n in (1, 2, 3, 4)), 5, 6])
def test_a_load_killed_after_any_write(tmp_path, write):
    project = with_one_waiting(make_project(tmp_path))
    assert start(project, "--die-after-write", write).wait() == -signal.SIGKILL
    assert state(project) == ((AFTER, 4, 1) if write == 6 else (BEFORE, 2, 0))
    finish(project)


@pytest.mark.parametrize("room", [20_000, 700_000])
def test_a_full_disk(tmp_path, room):
    project = make_project(tmp_path)
    with project.warehouse() as warehouse:
        declared(project, warehouse).deliver(1, "k,v\n" + "".join(f"{n},{n * 7919}\n" for n in range(40_000)))
    _, said = (loader := start(project, "--largest-file", room)).communicate()
    assert loader.returncode and "too large" in said
    with project.warehouse() as warehouse:
        box = declared(project, warehouse)
        assert box.rows() == [] and [(done.tag, done.good) for done in box.load_pending()] == [(box.tag(1), 40_000)]


def test_two_loaders_in_tokyo_make_one_load_in_utc(tmp_path):
    project, started = with_one_waiting(make_project(tmp_path)), clock.now()
    loaders = [start(project, TZ="Asia/Tokyo") for _ in range(2)]
    assert sorted(loader.communicate()[0].strip() for loader in loaders) == ["", "src.item@2025-01-02#1"]
    with project.warehouse() as warehouse:
        entry = Journal.read(warehouse).entries[-1]
    assert started < entry.loaded_at < entry.known_at < clock.now() and entry.watermark < started


def test_a_commit_that_arrives_after_its_successor_began_never_counts(box):
    first = box.declare().load(1, "k,v\na,1")
    late = Delivery("late", box.dataset, first.date, 2, "refused", position=2, previous=1, known_at=clock.now())
    commit(box.warehouse, [late, late.but(tag="successor", position=3)])
    assert [entry.tag for entry in Journal.read(box.warehouse).entries] == [first.tag, "successor"]
    assert box.tuples("select tag from ledger.deliveries order by position") == [(first.tag,), ("successor",)]


def elsewhere(project, directory):
    """Gives another machine's copy of the project, which takes a lease after a short silence."""
    shutil.copytree(project.dir, directory)
    with (directory / "breadcrumbs.yml").open("a") as settings:
        settings.write("lease_seconds: 6\n")
    return Project(directory)


@pytest.mark.spark
@pytest.mark.soak
def test_on_spark_a_dead_or_paused_writer_loses_its_lease_and_two_machines_make_one_load(spark_project, tmp_path):
    project = with_one_waiting(spark_project)
    dead, paused, *rivals = (elsewhere(project, tmp_path / name) for name in "abcd")
    # The fifth write is the last before the journal's: every row is stored, and the lease is still held.
    assert start(dead, "--die-after-write", 5).wait() == -signal.SIGKILL
    sleeper = start(paused, "--die-after-write", 5, "--only-pause")
    try:
        assert os.WIFSTOPPED(os.waitpid(sleeper.pid, os.WUNTRACED)[1])
        assert state(project) == (BEFORE, 2, 0)
        loaders = [start(rival) for rival in rivals]
        assert sorted(loader.communicate()[0].strip() for loader in loaders) == ["", "src.item@2025-01-02#1"]
    finally:
        sleeper.send_signal(signal.SIGCONT)
    assert "lost its turn" in sleeper.communicate()[1]
    finish(project)


@pytest.mark.spark
def test_on_spark_a_build_keeps_its_lease_by_beating_and_writes_nothing_without_it(spark_project, tmp_path):
    first, second = (elsewhere(spark_project, tmp_path / name) for name in "ab")
    notes = Relation(first.settings.ledger_schema, "notes"), [Column("note", "varchar")]
    with sole_builder(first), first.warehouse() as warehouse:
        warehouse.create_table(*notes)
        warehouse.append(*notes, [{"note": "in turn"}])
        with connect(second, patience=9) as rival, pytest.raises(BusyError), rival.turns.sole_builder(second.target):
            pass
        lease, keys = Relation(notes[0].schema, build_lock(first.target)), warehouse.scratch(f"from {notes[0]}")
        writes = (
            lambda: warehouse.append(*notes, [{"note": "too late"}]),
            lambda: warehouse.replace_table(notes[0], Native("select 'too late' as note where false")),
            lambda: warehouse.patching.replace_rows(notes[0], ["note"], keys, "", f"select * from {keys} where false"),
        )
        for taking in (f"create or replace view {lease} as select 'another' as holder", f"drop view {lease}"):
            warehouse.execute(taking)
            for write in writes:
                with pytest.raises(BusyError, match="lost its turn"):
                    write()
        assert warehouse.query(f"select note from {notes[0]}") == [{"note": "in turn"}]
