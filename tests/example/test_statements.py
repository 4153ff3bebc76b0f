"""How many statements the example's releases send. On a remote warehouse each costs a round trip, and money."""

import itertools

import duckdb
import psycopg
import pytest
from breadcrumb_example.generate import countries

from breadcrumb_assets.example import play_loader, write_example
from breadcrumb_resources import backlog
from breadcrumbs.engines.duckdb.engine import DuckDBWarehouse
from tests import shifted_clock
from tests.support import Folder, contract

SKIP, PATCH = 60, 130
MORE = [contract(f"more_{n}", {"id": "integer"}, ["id"]) for n in range(3)]
SENDERS = {"duckdb": [(DuckDBWarehouse, "run")], "postgres": [(psycopg.Cursor, "execute"), (psycopg.Cursor, "copy")]}


def sent_by(folder, senders, number, name):
    """Delivers the countries with one's name and all their unused keywords, and counts what the whole `run` sends."""
    rows = f"select * replace ('release {number}' as keywords) from ({countries({'TR': 'Türkiye', 'CZ': name})})"
    duckdb.execute(f"copy ({rows}) to '{folder.dir / 'release.csv'}'")
    folder.cli("deliver", "refdata.country", folder.dir / "release.csv", "--date", f"2025-11-{number:02}")
    count = itertools.count()
    with pytest.MonkeyPatch.context() as patched:
        for owner, method in senders:
            send = getattr(owner, method)
            patched.setattr(owner, method, lambda *a, send=send, **named: (next(count), send(*a, **named))[1])
        actions = list(folder.run().values())
    return next(count), actions.count("patched"), actions.count("rebuilt")


@pytest.mark.parametrize(
    "engine", [pytest.param("duckdb", marks=pytest.mark.slow), pytest.param("postgres", marks=pytest.mark.postgres)]
)
def test_a_release_sends_few_however_old_the_ledger_and_many_the_datasets(engine, request, tmp_path, monkeypatch):
    monkeypatch.setattr(backlog, "start", lambda project: None)  # what it starts cannot connect
    folder, numbers = Folder(tmp_path / "example"), itertools.count(2)
    write_example(folder.dir, 4000)
    if engine == "postgres":
        outputs = {"on": request.getfixturevalue("postgres").new_database()}
        folder.write({"profiles.yml": {"wholesaler": {"target": "on", "outputs": outputs}}})
        play_loader(folder.project)
    folder.run()

    def release(name):
        return sent_by(folder, SENDERS[engine], next(numbers), name)

    patch, skip = release("First"), release("First")
    assert skip[0] <= SKIP and skip[1:] == (0, 0)
    assert patch[0] <= PATCH and patch[1:] == (4, 2)
    folder.write({"models/sources/more.yml": {"sources": [{"name": "more", "schema": "erp", "tables": MORE}]}})
    for table in MORE:
        folder.deliver(f"more.{table['name']}", "2025-01-01", "id\n1\n")
    for name in ("Second", "Third", "Third"):
        release(name)
    assert (release("Fourth"), release("Fourth")) == (patch, skip)
    monkeypatch.setenv(shifted_clock.VARIABLE, str(24 * 3600))  # the cut moves on for every dataset
    assert release("Fourth")[0] <= skip[0]
