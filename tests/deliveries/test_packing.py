"""Zips load as folders do, within limits, and kept copies are compressed without changing a hash."""

import hashlib
import io
import zipfile

import pytest

from breadcrumbs.conformance.sandbox import LENIENT
from breadcrumbs.deliveries import refusal
from breadcrumbs.deliveries.files.kept import is_intact, kept_files
from breadcrumbs.deliveries.files.packing import open_bytes
from breadcrumbs.deliveries.removal.erasure import erase
from breadcrumbs.erasure.files import sweep_files
from tests.deliveries.test_files import parquet, workbook

LARGE = "k,v\nkim,Secret\n" + "".join(f"{n},some text\n" for n in range(2000))


def zipped(files):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return saved.getvalue()


def swept(box):
    return [found for found in sweep_files(box.project, box.dataset, ["Secret"], []) if "/kept/" in found]


def test_a_zip_that_lacks_one_of_its_numbered_parts_is_held(box):
    parts = {f"item-0000{n}-of-00003.csv": f"k,v\n{n},x" for n in range(3)}
    assert box.declare(**LENIENT).load(1, zipped(parts), "a.zip").status == "loaded"
    parts.popitem()
    assert "parts of 3, and it has 2" in box.load(2, zipped(parts), "a.zip").reason


def test_a_zip_of_one_file_or_of_parts_loads_and_is_erased_from(box):
    box.declare(**LENIENT)
    one = box.load(1, zipped({"a.csv": "k,v\nkim,Secret", "__MACOSX/._a.csv": b"\0\5", "x/": ""}), "a.ZIP")
    assert box.tuples("select file, line from src.item__scd2") == [(f"{one.name}/a.csv", 2)]
    parts = {
        "d/a.csv": "k,v\na,1\nkim,Secret",
        "d/b.parquet": parquet(k=["b"], v=["2"]),
        "d/c.xlsx": workbook(S=[["k", "v"], ["c", 3]]),
        "d.control.json": '{"rows": 4}',
    }
    many = box.load(2, zipped(parts), "b.zip")
    assert (many.good, many.reading["control"], len(swept(box))) == (4, {"(records)": "4"}, 2)
    assert len(erase(box.project, box.warehouse, box.dataset, ["kim"], "steward", "request").files) == 2
    assert (swept(box), box.load_pending(), box.decide("reload", many.tag).good) == ([], [], 3)


def test_a_zip_past_a_limit_or_damaged_is_refused_with_the_cause(box, monkeypatch):
    monkeypatch.setattr(refusal, "SMALL_ZIP_BYTES", 2**16)
    monkeypatch.setattr(refusal, "MAX_ZIP_FILES", 3)
    good = zipped({"a.csv": LARGE})
    locked = bytearray(good)
    locked[good.rindex(b"PK\1\2") + 8] |= 1
    box.declare()
    for content, cause in (
        (zipped({"a.csv": "k,v" + "\n" * 2**20}), "200 times its size"),
        (zipped(dict.fromkeys("abcd", "k,v")), "limit of 3 files"),
        (zipped({"a.zip": good}), "packed a second time"),
        (zipped({"README": "hello"}), "no data files"),
        (zipped({"a.csv": "k,v", "b.pdf": "%PDF"}), ".pdf files are not read"),
        (bytes(locked), "password"),
        (good[:-30], "cut short"),
        (good[:900] + b"\0\0" + good[902:], "a.csv: it is"),
    ):
        done = box.load(1, content, "a.zip")
        assert done.status == "refused" and cause in done.reason


def test_a_kept_copy_is_compressed_and_keeps_the_hash_of_what_was_sent(box):
    done = box.declare().load(1, LARGE)
    [file], [copy] = done.files, kept_files(box.project, done).values()
    assert (file["sha256"], file["bytes"]) == (hashlib.sha256(LARGE.encode()).hexdigest(), len(LARGE))
    assert copy.stat().st_size < len(LARGE) / 4 and is_intact(box.project, file) and len(swept(box)) == 1
    assert list(copy.parent.iterdir()) == [copy]
    erase(box.project, box.warehouse, box.dataset, ["kim"], "steward", "request")
    twin = box.project.landing / box.dataset / done.name
    assert open_bytes(copy).read() == twin.read_bytes() == LARGE.replace("kim,Secret", "").encode()
    again = box.decide("reload", done.tag)
    assert (again.good, box.load_pending(), swept(box)) == (2000, [], [])


@pytest.mark.parametrize("damage", [lambda content: content[:-9], lambda _: LARGE.encode(), lambda _: b""])
def test_an_altered_compressed_copy_is_seen(box, damage):
    done = box.declare().load(1, LARGE)
    [copy] = kept_files(box.project, done).values()
    copy.chmod(0o600)
    copy.write_bytes(damage(copy.read_bytes()))
    assert not is_intact(box.project, done.files[0])
