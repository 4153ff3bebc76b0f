"""Every test has the verdict and the count that plain dbt gives, whatever its severity and dbt's flags."""

import pytest

from breadcrumbs.runs import execute
from breadcrumbs.runs.nodes import data_tests
from tests.claims.oracle import misjudged
from tests.support import Folder

pytestmark = pytest.mark.slow

WARN = {"config": {"severity": "warn"}}
COLUMNS = [
    {"name": "id", "data_tests": ["unique"]},
    {"name": "city", "data_tests": [{"not_null": WARN}]},
    {"name": "zip", "data_tests": [{"not_null": WARN}]},
]
FILES = {
    "models/people.sql": "{{ config(materialized='table') }} select * from {{ source('raw', 'people') }}",
    "models/all.yml": {
        "sources": [{"name": "raw", "tables": [{"name": "people"}]}],
        "models": [{"name": "people", "columns": COLUMNS}],
    },
}
WARN_ERROR = {"DBT_WARN_ERROR": "true"}
STEPS = [
    ("update raw.people set city = null where id = 5", {}),
    ("update raw.people set city = 'Bern' where id = 9", {}),
    ("update raw.people set zip = null where id in (9, 10)", {}),
    (None, WARN_ERROR),
    (None, {"DBT_INDIRECT_SELECTION": "empty"}),
    (None, {"DBT_WARN_ERROR_OPTIONS": '{"error": ["LogTestResult"]}'}),
    ("update raw.people set city = 'Oslo', zip = 1 where id < 11", WARN_ERROR),
    ("update raw.people set id = 2 where id = 1", {"DBT_INDIRECT_SELECTION": "empty"}),
]


def test_each_release_and_flag_gives_the_verdicts_of_plain_dbt(tmp_path, monkeypatch):
    monkeypatch.setattr(data_tests, "WORTH_NARROWING", 0)
    ours = Folder.new(tmp_path / "ours", {**FILES, "breadcrumbs.yml": {"track": True}})
    plain = Folder.new(tmp_path / "plain", FILES)
    for folder in (ours, plain):
        folder.execute(
            "create schema raw; create table raw.people as select range as id, 'Oslo' as city, 1 as zip from range(50)"
        )
    ours.run()
    for statement, flags in STEPS:
        with monkeypatch.context() as patched:
            for name, value in flags.items():
                patched.setenv(name, value)
            for folder in (ours, plain) if statement else ():
                folder.execute(statement)
            code = ours.cli("run", expect=None).code
            plain.dbt("build", expect=code)
            status = ours.json("status", expect=code)
            assert misjudged(status["tests"], plain) == [], (statement, flags)
            if not code:
                patched.setattr(execute, "dbt_program", lambda *_: pytest.fail("dbt was started with nothing to do"))
                assert ours.run() == {"people": "skipped"}
