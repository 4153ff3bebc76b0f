"""The first traced build of a table that plain dbt made may fail, and the ledger must stay readable."""

from tests.support import Folder

MODEL = "{{ config(materialized='incremental') }} select cast('%s' as integer) as n"


def test_a_first_build_that_fails_is_on_record_and_the_next_run_mends_it(tmp_path):
    folder = Folder.new(tmp_path, {"models/added.sql": MODEL % 1})
    folder.dbt("build")
    folder.write({"breadcrumbs.yml": {"settle_seconds": 0}, "models/added.sql": MODEL % "oops"})
    folder.dbt("build", expect=1)
    assert [model["reason"] for model in folder.json("status", expect=1)["stale"]] == ["its last build failed"]

    folder.execute("update ledger.builds set definition = null")  # as earlier releases left it
    assert [model["reason"] for model in folder.json("status", expect=1)["stale"]] == ["it has not been built"]
    folder.write({"models/added.sql": MODEL % 2})
    assert folder.run() == {"added": "rebuilt"} and folder.value("select sum(n) from added") == 3
