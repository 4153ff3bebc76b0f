"""What plain dbt builds on PostgreSQL, we build too. A wait for a lock is an error here, and not a hang."""

import pytest

from tests.support import Folder

pytestmark = pytest.mark.postgres

TABLE, STORED, ADDED = (f"materialized='{kind}'" for kind in ("table", "materialized_view", "incremental"))
SEED = "select * from {{ ref('numbers') }}"
SHARED = {"breadcrumbs.yml": {"capsule_storage": "shared"}}


def models(**given):
    return {f"models/{name}.sql": f"{{{{ config({config}) }}}} {sql}" for name, (config, sql) in given.items()}


@pytest.fixture
def folder(postgres, tmp_path):
    target = postgres.new_database() | {"threads": 4}
    postgres.as_admin(f"alter database {target['dbname']} set lock_timeout = '30s'")
    return Folder.new(tmp_path, {"seeds/numbers.csv": "id,v\n1,1\n2,2\n"}, target)


def test_a_materialized_view_is_made_anew_when_its_query_is_another_and_only_then(folder):
    base = "from {{ ref('base') }}"
    folder.write(SHARED | models(base=(TABLE, SEED), starred=(STORED, f"select * {base}")))
    folder.write(models(**dict.fromkeys(("edited", "turned"), (STORED, f"select id, v {base}"))))
    folder.write(models(shown=("materialized='view', meta={'breadcrumbs': {'trace': false}}", SEED)))
    folder.write(models(still=(TABLE, SEED), kept=(STORED, "select * from {{ ref('still') }}")))
    folder.run()
    with folder.project.warehouse() as warehouse:
        warehouse.run("grant select on kept to public; create view over_it as select v from edited")
    folder.write(models(base=(TABLE, SEED.replace("*", "*, 7 as w")), edited=(STORED, f"select 100 * v as v {base}")))
    folder.write(models(turned=(ADDED, f"select id, v {base}"), shown=(ADDED, SEED)))
    folder.run()
    assert (folder.value("select sum(v) from over_it"), folder.value("select sum(w) from starred")) == (300, 14)
    assert folder.value("select has_table_privilege('public', 'kept', 'select')")
    for name in ("turned", "shown"):
        assert folder.value(f"select count(trace) from {name}") == 2


def test_our_connection_does_not_wait_for_what_dbts_has_read(folder):
    asks = "{% if execute and load_relation(this) %}{% do run_query('select count(*) from ' ~ this) %}{% endif %}"
    folder.write(models(added=(ADDED, asks + SEED), asking=(TABLE, asks + SEED)))
    folder.dbt("build")
    hooked = TABLE + """, post_hook="update {{ ref('parent') }} set v = 5" """
    folder.write(SHARED | models(parent=(TABLE, SEED), child=(hooked, "select id from {{ ref('parent') }}")))
    for _ in range(2):
        folder.dbt("build")
    assert (folder.value("select count(*) from added"), folder.value("select sum(v) from parent")) == (6, 10)


def test_a_hook_that_cannot_have_its_table_says_what_to_set(folder):
    macro = "{% macro tidy() %} analyze public.parent {% endmacro %}"
    child = TABLE + ", post_hook='{{ tidy() }}'", "select id from {{ ref('parent') }}"
    folder.write(SHARED | {"macros/tidy.sql": macro} | models(parent=(TABLE, SEED), child=child))
    assert "Set `capsule_storage: inline` on parent" in folder.dbt("build", expect=1)


def test_a_thread_goes_on_while_our_connection_waits_for_its_lock(folder):
    # `slow` holds its table until we are seen to wait for it, which we do to make the view of both again.
    wait = """do $$ begin for n in 1..100 loop
        exit when exists (select from pg_locks where not granted); perform pg_sleep(0.1); end loop; end $$"""
    held = "select from pg_locks where mode = 'AccessExclusiveLock' and relation = to_regclass('slow')"
    after = f"do $$ begin for n in 1..100 loop exit when exists ({held}); perform pg_sleep(0.1); end loop; end $$"
    both = "select id, v from {{ ref('slow') }} join (select id from {{ ref('wide') }}) as wide using (id)"
    folder.write(SHARED | {"macros/m.sql": f"{{% macro wait() %}}{wait}{{% endmacro %}}"})
    folder.write({"macros/n.sql": f"{{% macro after() %}}{after}{{% endmacro %}}"})
    folder.write(models(slow=(TABLE + ", post_hook='select 1'", SEED), gate=(TABLE, SEED)))
    folder.write(models(wide=(TABLE, "select * from {{ ref('gate') }}"), both=("materialized='view'", both)))
    folder.dbt("build")
    folder.write(models(slow=(TABLE + ", post_hook=['{{ wait() }}', 'analyze {{ this }}']", SEED)))
    folder.write(models(gate=(TABLE + ", pre_hook='{{ after() }}'", "select 0 as first, * from {{ ref('numbers') }}")))
    folder.dbt("build")
    assert folder.value('select sum(v) from "both"') == 3


def test_system_columns_and_samples_get_a_table(folder):
    firsts, twice = "(select distinct on (id) ctid from {{ this }} order by id)", f"{SEED} union all {SEED}"
    once = TABLE + ', post_hook="delete from {{ this }} where ctid not in ' + firsts + '"'
    placed = ("select * from {{ this }} where ctid in " + firsts).replace("this", "ref('a')")
    folder.write(SHARED | models(a=(TABLE, twice), b=(TABLE, SEED), hooked=(once, twice), placed=(TABLE, placed)))
    folder.write(models(sampled=(TABLE, "select * from {{ ref('b') }} tablesample bernoulli(100)")))
    folder.run()
    assert [folder.value(f"select sum(v) from {name}") for name in ("hooked", "placed", "sampled")] == [3, 3, 3]
