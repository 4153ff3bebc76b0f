"""What the evidence of a close says, leaves out, and can perform again."""

import tarfile
from pathlib import Path

import pytest

from breadcrumbs import deliveries
from breadcrumbs.conformance.sandbox import day
from breadcrumbs.deliveries.files.control import Control
from breadcrumbs.errors import BreadcrumbsError
from breadcrumbs.evidence.verify import verify_evidence
from tests.erasure.test_closes import closed, erase
from tests.evidence.support import members, seal, written
from tests.history.support import make_project
from tests.runs.workshop import Workshop
from tests.shipping.format_recipe import FORMATS
from tests.support import Folder

SUBJECT = "Zebulon"


@pytest.fixture
def shop(tmp_path):
    project = make_project(tmp_path)
    with project.warehouse() as warehouse:
        shop = Workshop(project, warehouse)
        shop.source("staff", {"id": "integer", "name": "string", "pay": "integer"}, ["id"], max_quarantined=1)
        shop.data["sources"]["staff"]["columns"]["name"]["meta"] = {"pii": True}
        shop.model("total", "select sum(pay) as pay from {staff}")
        shop.load("staff", 1, f"id,name,pay\n1,{SUBJECT},1000\n2,Maren,234\n3,{SUBJECT} II,much")
        yield shop


def results(shop):
    verdict = verify_evidence(written(shop))
    return {table.name: table.result for table in verdict.tables if table.result != "given"}, verdict


def test_values_of_every_type_survive(shop):
    values = [
        "170141183460469231731687303715884105727::hugeint",
        "0.1::double * pay, 'nan'::float, -0.0::double, 1.10::decimal(38, 20)",
        "interval '1 month 2 days 0.000003 seconds', timestamptz '2025-03-30 01:30:00.000001+02', time '23:59:59.5'",
        "['a, b', 'NULL', null, '', ' x', 'it''s', '[', '\\\\'], struct_pack(a := 'x: y', b := [date '2025-01-01'])",
        "map(['k=1'], [null::varchar]), '\\x00\\xff'::blob, 'a'::enum('a', 'b'), '[1]'::json, null::integer, ''",
    ]
    shop.model("kinds", f"select id, {', '.join(values)} from {{staff}}")
    shop.model("copied", "select * from {kinds}")
    shop.model("empty", "select * from {staff} where false")
    seal(shop)
    found, verdict = results(shop)
    assert found == dict.fromkeys(["total", "kinds", "copied", "empty"], "same")
    assert verdict.complete and verdict.performed


def test_what_cannot_be_run_again_is_a_gap_and_its_readers_are_run(shop):
    shop.model("drawn", "select id, random() as luck from {staff}")
    shop.model("best", "select max(luck) as luck from {drawn}")
    shop.model("keys", "select staff_sk, id from {staff}")
    seal(shop)
    found, verdict = results(shop)
    assert found == {"total": "same", "drawn": "unproven", "best": "same", "keys": "same"}
    assert verdict.intact and not verdict.complete and "drawn is not proven" in verdict.gaps[0]


@pytest.mark.parametrize(
    ("changes", "result"),
    [
        ({"sql": "select sum(pay) * 1.0000000000000003e0 as pay from shut.src__staff"}, "same but for last digits"),
        ({"sql": "select sum(pay) * 1.0001e0 as pay from shut.src__staff"}, "different"),
        ({"sql": "select 1e0 as pay", "post_hooks": ("update it",)}, "unproven"),
        ({"sql": None, "kind": "python"}, "unproven"),
    ],
)
def test_a_difference_is_a_fault_unless_the_close_knew_a_cause(shop, changes, result):
    shop.model("total", "select sum(pay) * 1e0 as pay from {staff}")
    seal(shop, {"total": changes})
    found, verdict = results(shop)
    assert (found, verdict.intact) == ({"total": result}, result != "different")


def test_the_page_has_files_totals_quarantine_and_decisions(shop):
    file = shop.project.dir / "second.csv"
    file.write_text("id,name,pay\n1,A,700\n2,B,77\n3,C,one")
    deliveries.deliver(shop.project, "src.staff", file, day(2), Control(rows=3, totals={"pay": 778}))
    [held] = deliveries.load_pending(shop.project, shop.warehouse, "src.staff", "load")
    deliveries.accept(shop.project, shop.warehouse, held.tag, "steward", "a rounding slip")
    seal(shop)
    late = shop.load("staff", 3, "id,name,pay\n1,A,1\n2,B,2")
    page, after = members(written(shop))["index.html"].decode().split("Known only after the close")
    expected = [held.files[0]["sha256"], ">778<", ">777<", "pay is not an integer", "a rounding slip", "&lt;b&gt;contr"]
    assert [text for text in expected if text not in page] == []
    assert late.tag in after and late.tag not in page and "select sum(pay)" in after


def test_the_page_has_a_trailers_figures_and_says_why_it_was_dropped(shop):
    shop.load("staff", 2, "id,name,pay\n1,A,700\n2,B,77\nTRAILER,2,777")
    seal(shop)
    page = members(out := written(shop))["index.html"].decode()
    assert page.count(">777<") >= 2 and "(records)" in page and "which are not records: 1" in page
    assert verify_evidence(out).intact


def test_without_data_it_holds_no_personal_value(shop):
    shop.load("staff", 2, f"4,{SUBJECT} III,5")
    shop.model("listed", f"select count(*) filter (name = '{SUBJECT}') as n from {{staff}}")
    seal(shop, {"listed": {"jinja_reads": ("shut.src__staff",)}})
    out = written(shop, with_data=False)
    assert SUBJECT.lower().encode() not in b"".join(members(out).values()).lower()
    verdict = verify_evidence(out)
    assert verdict.intact and not verdict.performed and "The SQL of listed is withheld" in verdict.gaps[0]
    assert not verify_evidence(out, verdict.close["seal"]).intact
    assert verify_evidence(written(shop), verdict.close["seal"]).complete


def test_a_constant_that_meets_a_personal_column_is_withheld_with_hooks_and_variables(shop):
    shop.model("others", f"select id from {{staff}} where name <> '{SUBJECT}'")
    shop.model("hooked", "select id, name from {staff}")
    seal(shop, {"hooked": {"post_hooks": (f"delete from hooked where name = '{SUBJECT}'",)}}, {"who": SUBJECT})
    out = written(shop, with_data=False)
    assert SUBJECT.lower().encode() not in b"".join(members(out).values()).lower()
    verdict = verify_evidence(out)
    assert verdict.intact and "The SQL of others is withheld" in verdict.gaps[0]


@pytest.mark.parametrize("on", ["name", "pay"])
def test_columns_named_after_personal_values_are_withheld(shop, on):
    shop.model("wide", f"pivot {{staff}} on {on} using count(*) group by id")
    shop.model("passed_on", "select * from {wide}")
    seal(shop)
    out = written(shop, with_data=False)
    assert SUBJECT.lower().encode() not in b"".join(members(out).values()).lower()
    verdict = verify_evidence(out)
    assert verdict.intact and any("wide is withheld" in gap for gap in verdict.gaps) == (on == "name")


def test_a_close_that_was_edited_gets_none(shop):
    seal(shop)
    shop.warehouse.execute("update shut.total set pay = 0")
    with pytest.raises(BreadcrumbsError, match="total was changed"):
        written(shop)
    assert list(shop.project.dir.glob("*evidence*")) == []


def test_after_an_erasure_the_chain_holds_and_the_first_seal_is_told_apart(tmp_path):
    shop = closed(tmp_path, {"total": "select sum(pay) as pay from {staff}"})
    with shop.project.warehouse() as shop.warehouse:
        first = verify_evidence(written(shop)).close["seal"]
    erase(shop)
    with shop.project.warehouse() as shop.warehouse:
        out = written(shop)
    assert verify_evidence(out).complete
    assert "from before an erasure" in verify_evidence(out, first).faults[0]


def test_a_zip_of_the_first_format_still_holds():
    verdict = verify_evidence(Path(__file__).with_name("format_1.zip"))
    assert (verdict.faults, verdict.performed) == ([], True)


@pytest.mark.slow
def test_a_close_of_warehouse_format_1_from_the_command_line(tmp_path):
    with tarfile.open(FORMATS / "1.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    made = Folder(tmp_path / "old").json("evidence", "january", "--out", tmp_path / "e.zip", "--with-data")
    found = Folder(tmp_path / "nowhere").json("verify-evidence", made["file"], "--seal", made["seal"])
    assert (found["intact"], found["performed"], found["sha256"]) == (True, True, made["sha256"])
    assert "january" in Folder(tmp_path / "old").cli("evidence", "janury", "--out", made["file"], expect=2).err
