import gzip
import json

import pytest

from breadcrumbs.conformance.sandbox import LENIENT, day
from breadcrumbs.deliveries.files.kept import kept_files
from breadcrumbs.deliveries.reconcile import reconcile
from breadcrumbs.deliveries.removal import erasure
from breadcrumbs.deliveries.staging.raw import Parts
from breadcrumbs.engines.duckdb.engine import compact
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.state import history
from breadcrumbs.state.ledger.erasures import Progress, erasures
from tests.deliveries.test_files import parquet, workbook
from tests.history.support import open_box
from tests.history.test_pins import pin

FILES = {
    "a.csv.gz": gzip.compress(b'v,k\n"Secret\nmore Secret",kim\nx,lee\n'),
    "b.jsonl": '{"k": "kim", "v": "Secret"}\n{"k": "lee", "v": "x"}\n',
    "c.parquet": parquet(k=["kim", "lee"], v=["Secret", "x"]),
    "d.xlsx": workbook(S=[["k", "v"], ["kim", "Secret"], ["lee", "x"]]),
    "broken.csv": "v,k\nSecret, J,kim\nx,lee\n",
    "refused.csv": "k,other\nkim,Secret\nlee,x\n",
}


def erase(box, *key, **options):
    return erasure.erase(box.project, box.warehouse, box.dataset, key, "steward", "request 17", **options)


def everything_stored(box):
    tables = box.tuples("select schema_name, table_name from duckdb_tables()")
    text = json.dumps([box.tuples(f"from {schema}.{name}") for schema, name in tables], default=str)
    only_key = type(box)(box.project, box.warehouse)
    manifest, contract = box.project.manifest, only_key.declare({"k": "string"}).contract
    box.project.manifest = manifest
    for folder in (box.project.landing, box.project.dir / box.project.settings.kept):
        for path in folder.rglob("*__*"):
            text += str(Parts(contract, {"f": path}, day(1)).stream().read_all().to_pylist())
    return text


def revision(box):
    return history.revision(box.warehouse, box.contract, (day(99), box.position), len(erasures(box.warehouse)))


def test_a_key_leaves_every_table_and_every_format_and_cannot_come_back(box):
    box.declare(**LENIENT)
    for number, (name, content) in enumerate(FILES.items(), 1):
        box.load(number, content, name)
    pin(box, 99)
    before = revision(box)
    assert "Secret" in everything_stored(box)
    done = erase(box, "kim")
    assert (len(done.files), done.quarantined, done.unreached) == (6, 1, [box.warehouse.can.remnants])
    assert revision(box) != before
    assert box.load_pending() == []
    for number, (name, content) in enumerate(FILES.items(), 11):
        again = box.load(number, content, name)
        assert again.status == "refused" or (again.source, again.good, again.blocked) == (2, 1, 1)
    stored = everything_stored(box)
    assert "Secret" not in stored and "kim" not in stored and "lee" in stored
    pin(box, 99)
    assert box.failed_checks() == [] and all("refused" in gap for gap in reconcile(box.project, box.warehouse).gaps)
    assert box.tuples("select who, why from ledger.erasures") == [("steward", "request 17")]


def test_copies_that_could_not_be_reached_are_listed(box):
    unreadable = box.declare().load(1, "k,v\nkim,Åse".encode("cp1252"))
    box.load(2, "k,v\nkim,Secret")
    waiting = box.deliver(3, "k,v\nkim,Later")
    listed = " ".join(erase(box, "kim").unreached)
    assert str(waiting) in listed and str(*kept_files(box.project, unreadable).values()) in listed


def test_a_mistyped_key_is_not_reported_as_erased(box):
    box.declare({"a": "int", "b": "string"}, key=["a", "b"]).load(1, "a,b\n4,56\n45,6")
    with pytest.raises(BreadcrumbsError, match="no such key"):
        erase(box, "4", "6")
    erase(box, "b=56", "a=4")
    erase(box, "7", "x", absent=True)
    assert box.load(2, "a,b\n4,56\n45,6\n7,x").blocked == 2 and box.rows(1) == [(45, "6")]


def test_an_interrupted_erasure_is_finished_by_running_it_again(box, monkeypatch):
    box.declare(**LENIENT).load(1, "k,v\nkim,Secret\nlee,x")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(erasure, "_reach_files", lambda *_: 1 / 0)
        erase(box, "kim", progress=Progress(box.warehouse, "one"))
    again = erase(box, "kim", progress=Progress(box.warehouse, "one"))
    assert len(again.files) == 1 and "Secret" not in everything_stored(box) and box.failed_checks() == []


def test_compacting_takes_the_values_out_of_the_file_itself(tmp_path):
    with open_box(tmp_path) as box:
        box.declare().load(1, "k,v\nkim,Secret\nlee,x")
        pin(box, 1)
        box.warehouse.execute("checkpoint")
        erase(box, "kim")
    assert b"Secret" in (tmp_path / "warehouse.duckdb").read_bytes()
    compact(box.project)
    assert b"Secret" not in (tmp_path / "warehouse.duckdb").read_bytes()
    with box.project.warehouse() as box.warehouse:
        assert box.tuples("select k from src.item") == [("lee",)] and box.failed_checks() == []
