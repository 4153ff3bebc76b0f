"""Signing a close with real SSH keys, and what the signatures do and do not let through."""

import json
import subprocess

import pytest

from breadcrumbs.errors import BreadcrumbsError, UsageError
from breadcrumbs.evidence.signoff import sign, verify_close
from breadcrumbs.evidence.verify import verify_evidence
from breadcrumbs.evidence.write import write_evidence
from tests.erasure.test_closes import erase
from tests.evidence.support import Keys, forged, members, seal, with_manifest, zipped
from tests.history.support import make_project
from tests.runs.workshop import Workshop

PREPARED, APPROVED = "signatures/preparer.sig", "signatures/approver.sig"
SUBJECT = "Zebulon"


class Desk:
    def __init__(self, folder, keys):
        self.project, self.keys = make_project(folder / "project"), keys
        self.set(signers=str(keys.signers))
        with self.project.warehouse() as warehouse:
            shop = self.shop = Workshop(self.project, warehouse)
            shop.source("staff", {"id": "integer", "name": "string", "pay": "integer"}, ["id"])
            shop.data["sources"]["staff"]["columns"]["name"]["meta"] = {"pii": True}
            shop.load("staff", 1, f"id,name,pay\n1,{SUBJECT},10\n2,Maren,20\n3,Tobias,40")
            shop.model("total", "select sum(pay) as pay from {staff}")
            shop.model("others", f"select id, name from {{staff}} where name <> '{SUBJECT} II'")
            seal(shop, {"total": {"post_hooks": ("select 1",)}})
            seal(shop, name="other")

    def set(self, **settings):
        self.project.settings = self.project.settings.model_copy(update=settings)

    def sign(self, role, key, name="shut"):
        return sign(self.project, name, role, self.keys[key])

    def approve(self, name="shut"):
        assert not self.sign("preparer", "ann", name).approved
        assert self.sign("approver", "bob", name).approved

    def verdict(self):
        with self.project.warehouse(read_only=True) as warehouse:
            return verify_close(self.project, warehouse, "shut")

    def zip(self, name="shut", with_data=True):
        with self.project.warehouse(read_only=True) as warehouse:
            write_evidence(self.project, warehouse, name, out := self.project.dir / "e.zip", with_data=with_data)
        return members(out)

    def check(self, found, signers=True):
        return verify_evidence(zipped(self.project.dir, found), signers=self.keys.signers if signers else None)

    def execute(self, sql):
        with self.project.warehouse() as warehouse:
            warehouse.execute(sql)


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path, Keys(tmp_path))


@pytest.fixture(scope="module")
def approved(tmp_path_factory):
    desk = Desk(folder := tmp_path_factory.mktemp("approved"), Keys(folder))
    desk.approve()
    desk.approve("other")
    desk.found, desk.other = desk.zip(), desk.zip("other")
    return desk


def who(signatures):
    return [(one.role, one.signer, one.valid) for one in signatures]


def test_two_people_approve_it_and_stock_ssh_keygen_agrees(approved, tmp_path):
    expected = [("preparer", "ann@example.com", True), ("approver", "bob@example.com", True)]
    here, there = approved.verdict(), approved.check(approved.found)
    assert who(here.approval.signatures) == who(there.signatures) == expected
    assert here.approved and there.approved and there.complete
    for member, name in ((PREPARED, "ann"), (APPROVED, "bob")):
        (tmp_path / "sig").write_bytes(approved.found[member])
        command = [
            "ssh-keygen",
            "-Y",
            "verify",
            "-n",
            "breadcrumbs",
            "-f",
            approved.keys.signers,
            "-s",
            tmp_path / "sig",
        ]
        subprocess.run([*command, "-I", f"{name}@example.com"], input=approved.found["statement.json"], check=True)


def test_without_a_list_nothing_is_valid_and_that_is_no_fault(approved):
    verdict = approved.check(approved.found, signers=False)
    assert (verdict.intact, verdict.approved, [one.valid for one in verdict.signatures]) == (True, False, [False] * 2)
    assert "No list of signers" in verdict.gaps[0]


def test_without_ssh_keygen_the_zip_is_not_blamed(approved, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UsageError, match="need ssh-keygen"):
        approved.check(approved.found)


def test_withholding_personal_data_keeps_the_statement_and_the_signatures(approved):
    found = approved.zip(with_data=False)
    assert found["statement.json"] == approved.found["statement.json"] and approved.check(found).approved
    assert b"zebulon" not in b"".join(found.values()).lower() and b"Maren" not in approved.found["index.html"]
    assert json.loads(found["close.json"])["salts"].keys() < json.loads(approved.found["close.json"])["salts"].keys()


def test_a_name_on_the_page_that_the_list_does_not_give_is_a_gap(approved):
    verdict = approved.check(forged(approved.found, lambda data: data["signatures"][1].update(signer="cfo")))
    assert not verdict.complete and "calls the approver cfo" in verdict.gaps[0]


def test_it_stays_approved_once_its_source_has_no_contract(desk):
    desk.approve()
    desk.shop.observed("staff")
    verdict = desk.check(desk.zip())
    assert desk.verdict().approved and verdict.approved and "lines of src__staff" in " ".join(verdict.gaps)


def test_no_private_key_is_kept(approved):
    secret = approved.keys["ann"].read_text().splitlines()[4].encode()
    stored = [path.read_bytes() for path in approved.project.dir.rglob("*") if path.is_file()]
    assert not any(secret in content for content in (*stored, *approved.found.values()))


def places(value, path=()):
    if isinstance(value, dict | list) and value:
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))
    elif isinstance(value, str | int):
        yield path


def test_the_statement_covers_every_value_but_what_came_after(approved):
    found, passed = approved.zip(with_data=False), set()
    kinds = {
        ".".join(key for key in path if isinstance(key, str)): path for path in places(json.loads(found["close.json"]))
    }
    for kind, (*path, last) in kinds.items():

        def edit(data, path=path, last=last):
            for key in path:
                data = data[key]
            value = data[last]
            data[last] = value ^ True if isinstance(value, int) else value[:-1] + "12"[value.endswith("1")]

        try:
            changed = forged(found, edit)
        except (ValueError, KeyError):  # it is no longer of the format
            continue
        passed |= {kind} if approved.check(changed).intact else set()
    assert len(kinds) > 60 and passed == {"written_at", "signatures.signer", "tables.personal", "entries.scrubbed"}


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda own, other: {PREPARED: own[APPROVED], APPROVED: own[PREPARED]}, "not made in that role"),
        (lambda own, other: {APPROVED: own[PREPARED]}, "by the key of the preparer"),
        (lambda own, other: {APPROVED: other[APPROVED]}, "belongs to another close"),
        (lambda own, other: {APPROVED: b"\xff no signature"}, "not of this statement"),
        (lambda own, other: {name: other[name] for name in (PREPARED, APPROVED, "statement.json")}, "differs from"),
        (lambda own, other: {"statement.json": own["statement.json"].replace(b'"rows": 3', b'"rows": 4')}, "altered"),
        (lambda own, other: {APPROVED: None}, "not those that its page names"),
        (lambda own, other: {"statement.json": None}, "is lacking"),
    ],
)
def test_a_signature_or_statement_out_of_its_place(approved, change, fault):
    found = approved.found | change(approved.found, approved.other)
    verdict = approved.check(with_manifest({name: content for name, content in found.items() if content}))
    assert fault in " ".join(verdict.faults) and not verdict.approved


def test_a_made_up_erasure_cannot_change_the_sql_and_shows_which_rows_nobody_signed(approved):
    def erased(**changes):
        def edit(data):
            entry = json.loads(json.dumps(data["entries"][0])) | {"event": "erased"}
            entry["tables"][-1] |= changes
            data["entries"].append(entry)

        return approved.check(forged(approved.zip(with_data=False), edit))

    assert "differs from" in erased(sql="select 1").faults[0]
    assert "no signature covers the 9" in " ".join(erased(rows=9).gaps)


def test_a_signature_that_would_not_count_is_refused_and_not_kept(desk):
    desk.sign("preparer", "ann")
    desk.set(approvers=["bob@example.com", "ann@example.com"])
    desk.keys.allow(bob='valid-before="20200101"')
    refusals = {
        "eve": "is not listed",
        "ann": "by the key of the preparer",
        "ann2": "both preparer and approver",
        "cy": "not one of the approvers",
        "bob": "has expired",
    }
    for key, said in refusals.items():
        with pytest.raises(BreadcrumbsError, match=said):
            desk.sign("approver", key)
    with pytest.raises(UsageError, match="not an SSH key"):
        desk.sign("approver", "project/dbt_project.yml")
    verdict = desk.verdict()
    assert (verdict.faults, verdict.approved, verdict.gaps) == ([], False, ["The approver has not signed."])


@pytest.mark.parametrize(
    ("listed", "fault"),
    [
        (lambda text: text.replace("bob@", "ann@"), "both preparer and approver"),
        (lambda text: text.replace("bob@example.com ", 'bob@example.com valid-before="20200101"'), "has expired"),
        (lambda text: text.replace("bob@example.com ", 'bob@example.com namespaces="git"'), "namespace"),
        (lambda text: text.replace("bob@", "#"), "is not listed"),
    ],
)
def test_a_list_that_no_longer_allows_it(approved, listed, fault):
    approved.keys.signers.write_text(listed(approved.keys.signers.read_text()))
    try:
        for verdict in (approved.verdict(), approved.check(approved.found)):
            assert fault in verdict.faults[0] and not verdict.approved
    finally:
        approved.keys.allow()


def test_the_approver_may_be_first_and_sign_through_an_agent(desk, monkeypatch, tmp_path_factory):
    socket = tmp_path_factory.mktemp("agent") / "s"
    with subprocess.Popen(["ssh-agent", "-D", "-a", socket], stdout=subprocess.PIPE) as agent:
        try:
            agent.stdout.readline()
            monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
            subprocess.run(["ssh-add", "-q", desk.keys["bob"]], check=True)
            desk.keys["bob"].unlink()
            assert desk.sign("approver", "bob.pub").signer == "bob@example.com"
        finally:
            agent.terminate()
    assert desk.sign("preparer", "ann").approved and desk.check(desk.zip()).approved


@pytest.mark.parametrize(
    "statement",
    [
        "update shut.total set pay = 0",
        "update ledger.delivery_log set good = 2",
        "update ledger.builds set definition = replace(definition, 'select 1', 'select 2')",
        "update src.staff__versions set line = line + 100",
        "update ledger.closes set who = 'another'",
    ],
)
def test_a_close_that_changed_after_a_signature(desk, statement):
    desk.sign("preparer", "ann")
    desk.execute(statement)
    with pytest.raises(BreadcrumbsError, match="Nothing was signed"):
        desk.sign("approver", "bob")
    with pytest.raises(BreadcrumbsError, match="No evidence"):
        desk.zip()
    assert desk.verdict().faults


def test_an_erasure_between_the_signatures_needs_the_first_again(desk):
    desk.sign("preparer", "ann")
    erase(desk.shop)
    with pytest.raises(BreadcrumbsError, match="must sign again"):
        desk.sign("approver", "bob")
    desk.approve()
    verdict = desk.check(desk.zip())
    assert verdict.approved and not verdict.erased_since and "signed" not in " ".join(verdict.gaps)


def test_after_an_erasure_it_says_what_was_signed_and_what_was_erased_since(desk):
    desk.approve()
    erase(desk.shop)
    for verdict in (desk.verdict(), desk.check(desk.zip()), desk.check(desk.zip(with_data=False))):
        assert verdict.approved and [one["who"] for one in verdict.erased_since] == ["steward"]
        assert "What was signed of src.staff had 3 rows" in " ".join(verdict.gaps)
    desk.sign("preparer", "cy")
    assert desk.verdict().approved and desk.verdict().erased_since
    desk.sign("approver", "bob")
    verdict = desk.check(desk.zip())
    assert verdict.approved and not verdict.erased_since and "signed" not in " ".join(verdict.gaps)
