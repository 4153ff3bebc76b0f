"""A close that the first release sealed takes an erasure, and still verifies."""

import tarfile

import pytest

from tests.shipping.format_recipe import FORMATS
from tests.support import Folder


@pytest.mark.slow
def test_a_close_of_format_1_loses_the_subject_and_stays_intact(tmp_path):
    with tarfile.open(FORMATS / "1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    old = Folder(tmp_path)
    unreached = old.json("erase", "crm.shops", "--key", "1", "--change-closes")["unreached"]
    assert [copy for copy in unreached if copy.startswith("close_january")] == []
    assert old.rows("select ids from close_january.by_city where city = 'Oslo'") == [(3,)]
    assert old.rows("from crm.shops__pit where id = 1") == [] and "__pointers" not in " ".join(unreached)
    assert old.json("close", "january", "--verify")["intact"]
