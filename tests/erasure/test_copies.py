"""After an erasure in a dbt project, every table and file that holds a rare value is one that it listed."""

import pytest

from breadcrumb_assets.defs import build_defs
from breadcrumbs.erasure import replays, steps
from tests.support import Folder, contract

pytestmark = pytest.mark.slow

RARE = "Zebulon"
DAGSTER_LOG = ".breadcrumbs/dagster/dev/storage/step.err"
TABLE = "{{ config(materialized='table') }} "
STAFF = "{{ source('hr', 'staff') }}"
SOURCES = [contract("staff", {"id": "integer", "name": "string", "pay": "integer"}, ["id"]), {"name": "staff__scd2"}]
FILES = {
    "breadcrumbs.yml": {
        "settle_seconds": 0,
        "python_assets": {"main.doubled": {"function": "doubled.py:doubled", "inputs": {"base": "base"}}},
    },
    "doubled.py": "def doubled(base):\n    return base.assign(pay=base.pay * 2)\n",
    "models/sources.yml": {"sources": [{"name": "hr", "tables": SOURCES}]},
    "models/base.sql": TABLE + f"select * from {STAFF}",
    "models/raised.sql": "{{ config(materialized='table', post_hook='update {{ this }} set pay = pay + 1') }} "
    f"select * from {STAFF}",
    "models/growing.sql": f"{{{{ config(materialized='incremental', unique_key='id') }}}} select * from {STAFF}",
    "models/grown.sql": TABLE + "select md5(name) as hashed from {{ ref('growing') }}",
    "models/versions.sql": TABLE + "select name, valid_from from {{ source('hr', 'staff__scd2') }}",
    "models/baked.sql": TABLE
    + "select '{{ run_query('select max(name) from ' ~ ref('base'))[0][0] if execute }}' as last_name"
    + "\n-- depends_on: {{ ref('base') }}",
    "tests/low_pay.sql": "{{ config(store_failures=true, severity='warn') }} from {{ ref('base') }} where pay < 15",
}


@pytest.fixture(scope="module")
def erased(tmp_path_factory):
    folder = Folder.new(tmp_path_factory.mktemp("staff"), FILES)
    folder.deliver("hr.staff", "2025-01-31", f"id,name,pay\n1,{RARE},10\n2,Maren,20\n3,Tobias,40\n")
    (folder.dir / "outbox/file.csv").unlink()
    folder.run()
    folder.cli("close", "january", "--cut", "2025-01-31", "--as-now", "hr.staff__scd2")
    folder.write({"models/broken.sql": TABLE + f"select cast(name as int) as n from {STAFF}"})
    folder.dbt("build", "--select", "broken", "baked", expect=1)
    (folder.dir / "models/broken.sql").unlink()
    folder.edit("doubled.py", "* 2", "* 3")
    folder.execute(f"create schema export; create table export.by_a_hook as select '{RARE.upper()}' as name")
    folder.write({DAGSTER_LOG: f"Could not convert '{RARE}'"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replays, "record_close", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            folder.cli("erase", "hr.staff", "--key", "1", "--change-closes")
    folder.told = folder.cli("run").err
    return folder


def test_the_next_run_finishes_a_killed_erasure(erased):
    assert "is finished" in erased.told and "Finishing" not in erased.cli("run").err
    assert erased.json("close", "january", "--verify")["intact"]


def test_every_copy_is_removed_or_listed(erased):
    tables = [".".join(row) for row in erased.rows("select schema_name, table_name from duckdb_tables()")]
    holding = {table for table in tables if RARE.lower() in str(erased.rows(f"from {table}")).lower()}
    kept = {"main.growing", "close_january.baked", "export.by_a_hook", "ledger.builds", "ledger.closes"}
    assert kept <= holding <= kept | {"ledger.graphs"}
    files = {str(path) for path in erased.dir.rglob("*") if path.is_file() and RARE.encode() in path.read_bytes()}
    files.discard(str(erased.dir / "warehouse.duckdb"))
    assert DAGSTER_LOG in str(files) and all(".breadcrumbs/dagster" in path for path in files)
    assert [copy for copy in (*holding, *files, "main.grown") if f"Not reached: {copy}" not in erased.told] == []
    assert RARE not in str(erased.rows("select reason from ledger.builds"))


def test_the_others_keep_what_hooks_and_earlier_python_gave_them(erased):
    assert erased.rows("select pay from close_january.raised order by 1") == [(21,), (41,)]
    assert erased.rows("select pay from close_january.doubled order by 1") == [(40,), (80,)]


def test_a_build_that_dagster_starts_finishes_one_too(erased):
    steps.begin(erased.project, steps.ErasureOrder("hr.staff", ["2"], "steward", "request", change_closes=True))
    assert build_defs(erased.project).resolve_job_def("breadcrumbs_build").execute_in_process().success
    assert erased.rows("select id from base union all select id from close_january.base") == [(3,), (3,)]
