"""What earlier releases stored of secrets and erased keys is taken out, and their closes still verify."""

import hashlib
import tarfile

import pytest

from tests.masking.planted import everything_in, leaks, members_of
from tests.shipping.format_recipe import FORMATS
from tests.shipping.secrets_recipe import ENVIRONMENT
from tests.support import Folder

pytestmark = pytest.mark.slow


@pytest.fixture(params=[1, 2])
def old(request, tmp_path, monkeypatch):
    with tarfile.open(FORMATS / f"{request.param}-secrets.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    return Folder(tmp_path)


def test_the_first_run_takes_them_out_and_keeps_each_seal(old, monkeypatch):
    seals = old.rows("select seal from ledger.closes order by recorded_at")
    [(salt, digest)] = old.rows("select salt, digest from ledger.erasures")
    assert "zqtoken" in everything_in(old, "ledger") and digest == hashlib.sha256(f"{salt}1:2".encode()).hexdigest()

    old.deliver("crm.shops", "2025-02-28", "id,size\n1,10\n2,20\n3,40\n")
    old.run()
    assert leaks({"tables": everything_in(old, "ledger", "main")}, "zq", digest) == []
    assert old.value("select size from total") == 50  # the erased key is still blocked
    assert old.rows("select seal from ledger.closes order by recorded_at") == seals
    verified = old.json("close", "january", "--verify")
    assert (verified["intact"], verified["gaps"]) == (True, [])
    assert old.json("explain", "salted", "b", "--where", "size = 10", "--schema", "january")["complete"]
    old.cli("evidence", "january", "--out", old.dir / "january.zip")
    assert (
        "zq" not in members_of(old.dir / "january.zip")
        and old.json("verify-evidence", old.dir / "january.zip")["intact"]
    )

    monkeypatch.setenv("API_TOKEN", "a-new-token-after-the-leak")
    verified = old.json("close", "january", "--verify")
    assert verified["intact"] and "API_TOKEN" in verified["gaps"][0]
    old.execute("update ledger.closes set who = 'Nobody'")
    assert not old.json("close", "january", "--verify", expect=1)["intact"]
