"""Whatever is changed in a zip of evidence, it no longer verifies, and its SQL reaches nothing."""

import io
import random
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from breadcrumbs.evidence import archive
from breadcrumbs.evidence.verify import verify_evidence
from tests.evidence.support import forged, members, seal, with_manifest, written, zipped
from tests.history.support import make_project
from tests.runs.workshop import Workshop

STAFF, TOTAL = "data/0001-src__staff.parquet", "data/0002-total.parquet"
LINES = "lines/0001-src__staff.parquet"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    project = make_project(tmp_path_factory.mktemp("closed"))
    with project.warehouse() as warehouse:
        shop = Workshop(project, warehouse)
        shop.source("staff", {"id": "integer", "pay": "integer"}, ["id"])
        shop.load("staff", 1, "id,pay\n1,10\n2,20")
        shop.model("total", "select sum(pay) as pay from {staff}")
        seal(shop)
        return written(shop)


@pytest.fixture
def found(original):
    return members(original)


def faults(tmp_path, found, **options):
    verdict = verify_evidence(zipped(tmp_path, found), **options)
    assert verdict.intact == (not verdict.faults)
    return " ".join(verdict.faults)


def with_sql(found, sql):
    return forged(found, lambda data: data["entries"][0]["tables"][1].update(sql=sql), reseal=True)


def test_packed_again_it_holds(tmp_path, found):
    assert faults(tmp_path, {"data/": b"", **found}) == faults(tmp_path, forged(found, lambda _: None)) == ""


@pytest.mark.parametrize("name", ["index.html", "close.json", "manifest.json", "statement.json", STAFF, TOTAL, LINES])
def test_a_member_that_is_changed_or_gone_is_named(tmp_path, found, name):
    assert name in faults(tmp_path, found | {name: found[name] + b" "})
    assert name in faults(tmp_path, {other: found[other] for other in found if other != name})


def test_a_damaged_zip_holds_only_if_every_member_is_as_it_was(tmp_path, original, found):
    chance, content, damaged = random.Random(1), original.read_bytes(), tmp_path / "damaged.zip"
    for place in [*chance.sample(range(len(content)), 20), *range(len(content) - 120, len(content), 3)]:
        damaged.write_bytes(content[:place] + bytes([content[place] ^ 0x41]) + content[place + 1 :])
        assert not verify_evidence(damaged).intact or members(damaged) == found
    damaged.write_bytes(content[:-30])
    assert "cannot be read as a zip" in verify_evidence(damaged).faults[0]


@pytest.mark.parametrize("name", [STAFF, TOTAL])
@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows.set_column(rows.column_names.index("pay"), "pay", pa.array([15] * len(rows))),
        lambda rows: rows.slice(1),
        lambda rows: pa.concat_tables([rows, rows]),
        lambda rows: rows.rename_columns({"pay": "paid"}),
    ],
)
def test_data_that_is_changed_with_the_manifest_fails_the_seal(tmp_path, found, name, change):
    pq.write_table(change(pq.read_table(io.BytesIO(found[name]))), changed := io.BytesIO())
    assert "does not match its sealed checksum" in faults(tmp_path, with_manifest(found | {name: changed.getvalue()}))


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({STAFF: b"not parquet"}, "cannot be read"),
        ({"data/0003-more.parquet": b""}, "not that of the close's tables"),
        ({"index.html": b"<p>All is well"}, "index.html does not say"),
        ({"close.json": b"{}"}, "not as we write it"),
        ({"statement.json": b"{}"}, "not as we write it"),
        ({"../escape.txt": b""}, "no part of the evidence"),
        ({"data/0001-../x.parquet": b""}, "no part of the evidence"),
        ({STAFF: bytes(20_000_000)}, "would unpack to over"),
    ],
)
def test_other_members_with_a_manifest_to_match(tmp_path, found, change, fault):
    assert fault in faults(tmp_path, with_manifest(found | change))


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        (lambda data: data["entries"][0].update(who="another"), "does not match its seal"),
        (lambda data: data["entries"][0]["tables"][1].update(sql="select 30 as pay"), "does not match its seal"),
        (lambda data: data["entries"][0]["tables"][0].update(rows=3), "does not match its seal"),
        (lambda data: data["tables"][0]["types"].reverse(), "described otherwise"),
        (lambda data: data.update(withheld=["total"]), "the seal cannot be computed"),
    ],
)
def test_the_record_changed_with_the_page_and_the_manifest(tmp_path, found, edit, fault):
    assert fault in faults(tmp_path, forged(found, edit))


def test_other_lines_fail_their_checksum(tmp_path, found):
    lines = pq.read_table(io.BytesIO(found[LINES]))
    pq.write_table(lines.set_column(3, "line", pa.array([7, 8])), changed := io.BytesIO())
    assert "files and lines of src.staff" in faults(tmp_path, with_manifest(found | {LINES: changed.getvalue()}))


@pytest.mark.parametrize(("change", "fault"), [({"total": "31"}, "total of pay"), ({"values": ["31"]}, "first rows")])
def test_a_figure_that_the_rows_do_not_give_is_a_fault_though_all_else_agrees(tmp_path, found, change, fault):
    assert fault in faults(tmp_path, forged(found, lambda data: data["tables"][1]["figures"]["0"].update(change), True))


def test_a_whole_forgery_has_another_seal(tmp_path, original, found):
    real = verify_evidence(original).close["seal"]
    assert verify_evidence(original, real.upper()).intact
    assert "not the one given" in faults(tmp_path, with_sql(found, "select 30 as pay"), seal=real)


def test_sql_that_gives_other_rows_is_a_fault(tmp_path, found):
    assert "lacks 1 of the sealed rows, and gives 1 others" in faults(tmp_path, with_sql(found, "select 31 as pay"))


@pytest.mark.parametrize(
    ("sql", "refusal"),
    [
        ("select * from read_csv('{folder}/mine.csv')", "Permission Error"),
        ("select count(*) * 30 as pay from glob('{folder}/*.csv')", "Permission Error"),
        ("copy (select 1) to '{folder}/made.csv'", "not a single query"),
        ("select 30 as pay; copy (select 1) to '{folder}/made.csv'", "not a single query"),
        ("select count(*) as pay from range(100000000000000) t(n) where hash(n) = 1", "more than 1 s"),
    ],
)
def test_its_sql_reaches_no_file_and_ends(tmp_path, found, sql, refusal):
    (tmp_path / "mine.csv").write_text("pay\n30\n")
    assert refusal in faults(tmp_path, with_sql(found, sql.format(folder=tmp_path)), seconds=1)
    assert not (tmp_path / "made.csv").exists()


def test_its_settings_cannot_unlock_the_engine(tmp_path, found):
    names = ("enable_external_access", "autoinstall_known_extensions", "autoload_known_extensions")
    locked = f"select 30 as pay where not ({' or '.join(f'current_setting({name!r})' for name in names)})"
    unlocked = forged(with_sql(found, locked), lambda data: data["settings"].update(dict.fromkeys(names, "true")), True)
    assert faults(tmp_path, unlocked) == ""


def test_a_type_is_only_a_type(tmp_path, found):
    def edit(data):
        del data["entries"][0]["tables"][0]["types"]
        data["tables"][0]["types"][1] = "integer) + cast(0 as integer"

    assert "can not be converted to a DuckDB Type" in faults(tmp_path, forged(found, edit, reseal=True))


def test_limits_on_members(tmp_path, found, monkeypatch):
    with zipfile.ZipFile(twice := zipped(tmp_path, found), "a") as again, pytest.warns(UserWarning, match="Duplicate"):
        again.writestr("index.html", "")
    assert "two members of one name" in verify_evidence(twice).faults[0]
    with zipfile.ZipFile(twice, "w", zipfile.ZIP_BZIP2) as other:
        other.writestr("index.html", "")
    assert "another method" in verify_evidence(twice).faults[0]
    assert "newer format" in faults(tmp_path, found | {"manifest.json": b'{"format": 3, "members": {}}'})
    monkeypatch.setattr(archive, "MAX_TEXT_BYTES", 100)
    assert "is over" in faults(tmp_path, found)
    monkeypatch.setattr(archive, "MAX_MEMBERS", 4)
    assert "more than 4 members" in faults(tmp_path, found)


def test_a_fault_of_the_verifiers_own_disk_is_not_blamed_on_the_zip(original, monkeypatch):
    def refuse(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr("shutil.copyfileobj", refuse)
    with pytest.raises(OSError, match="No space"):
        verify_evidence(original)
