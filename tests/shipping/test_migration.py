"""The mentions that the first release wrote are cut down to what changed, and a kill meanwhile loses nothing."""

import contextlib
import multiprocessing
import shutil
import signal
import tarfile

import pytest

from breadcrumbs import deliveries
from breadcrumbs.deliveries.checks import gaps
from breadcrumbs.deliveries.files.kept import kept_root
from breadcrumbs.project import Project
from breadcrumbs.state.history.contract import find_contract
from breadcrumbs.state.history.mentions import said
from breadcrumbs.state.history.store import Store
from tests.history.loader import die_after_write
from tests.shipping.format_recipe import FORMATS
from tests.support import Folder

FIRST, HELD = "crm.shops@2025-01-31#1", "crm.shops@2025-03-31#1"
STORED = "select count(*) from crm.shops__mentions where verb = 'upsert'"


@pytest.fixture
def old(tmp_path):
    with tarfile.open(FORMATS / "1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return Folder(tmp_path)


def as_read(folder):
    project = folder.project
    with project.warehouse(read_only=True) as warehouse:
        store = Store.open(warehouse, find_contract(project.manifest, "crm.shops"))
        assert not any(gaps(warehouse, store.contract).values())
        mentions = said(store, deliveries.deliveries(warehouse), store.versions(store.journal.position))
        return warehouse.query(f"select pos, sk, verb from {mentions} order by all")


def reject_and_die(directory, writes, in_one_transaction):
    project = Project(directory)
    with project.warehouse() as warehouse:
        if not in_one_transaction:  # as on Spark
            warehouse.transaction = contextlib.nullcontext
        die_after_write(warehouse, writes)
        deliveries.reject(project, warehouse, HELD, "steward", "empty")


@pytest.mark.parametrize("in_one_transaction", [True, False])
def test_a_killed_migration_reads_the_same_and_is_finished_by_the_next_write(old, in_one_transaction):
    before, stored = as_read(old), old.value(STORED)
    killed = multiprocessing.get_context("spawn").Process(target=reject_and_die, args=(old.dir, 1, in_one_transaction))
    killed.start()
    killed.join()
    assert (killed.exitcode, as_read(old), old.value(STORED)) == (-signal.SIGKILL, before, stored)
    old.cli("reject", HELD)
    assert (as_read(old), old.value(STORED)) == (before, stored - 1)
    old.cli("withdraw", FIRST, "--why", "wrong")
    assert old.rows("select id, line from crm.shops__scd2 where known_to is null order by id") == [(1, 2), (3, 4)]


def test_the_lines_of_a_file_that_is_gone_stay_in_history(old):
    stored = old.value(STORED)
    shutil.rmtree(kept_root(old.project))
    old.cli("withdraw", FIRST, "--why", "wrong")
    assert old.value(STORED) == stored
    assert old.rows("select id, line from crm.shops__scd2 where known_to is null order by id") == [(1, 2), (3, 4)]
