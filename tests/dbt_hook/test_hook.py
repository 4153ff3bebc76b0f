"""A team adopts the product in a project that it has already built. The tests follow on from one another.

They also pin every dbt internal that breadcrumbs/dbt_hook/ rests on.
"""

import pytest

from breadcrumbs.sql.capsule import prov_hash
from tests.dbt_hook import existing
from tests.support import Folder


def contents(folder):
    """Names, types and rows, without capsules."""
    found = {}
    for table in existing.TABLES:
        described = [row[:2] for row in folder.rows(f"describe {table}") if "prov_hash" not in row[1]]
        names = ", ".join(f'"{name}"' for name, _ in described)
        with folder.project.warehouse(read_only=True) as warehouse:
            found[table] = described, sorted(map(repr, warehouse.query(f"select {names} from {table}")))
    return found


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = Folder.new(tmp_path_factory.mktemp("équipe un"), existing.FILES)
    folder.execute(*existing.RAW)
    (folder.dir / "dbt_packages").mkdir()
    (folder.dir / "dbt_packages/helpers").symlink_to(folder.dir / "local/helpers")
    folder.dbt("build", "--threads", "1", "--exclude", "through_source")
    folder.dbt("run", "--select", "through_source")
    folder.before = contents(folder)
    folder.untouched = folder.columns("promised")
    folder.cli("init")
    folder.first = folder.json("run")
    return folder


def test_a_project_without_the_settings_file_is_left_alone(team):
    assert team.untouched == ["shop", "amount"]


def test_every_table_keeps_its_rows_columns_and_types(team):
    assert contents(team) == team.before


@pytest.mark.parametrize(
    "table",
    [
        "stg_orders",
        'main_marts."CityTotals"',
        "listed",
        "promised",
        "hooked",
        "in_python",
        "after_opt_out",
        "counted_up",
    ],
)
def test_a_model_gets_a_sound_capsule_as_its_last_column(team, table):
    assert team.columns(table)[-1] == "trace"
    for (trace,) in team.rows(f"select trace from {table}"):
        assert trace["src_set"] and trace["prov_hash"] == prov_hash(trace["src_set"])
        assert (trace["build"]["run_id"], trace["build"]["version"]) == (team.first["run_id"], "2.1")


def test_seeds_and_observed_sources_have_tags(team):
    tags = team.value('select distinct trace.src_set from main_marts."CityTotals"')
    assert [tag.split("@")[0] for tag in tags] == ["files.regions", "raw.orders", "seed.shops"]
    assert team.value("select distinct trace.src_set from through_source") == tags[-1:]


def test_a_model_can_opt_out_or_move_its_capsule(team):
    assert team.columns("opted_out") == ["shop", "amount"]
    assert team.columns("own_trace") == ["shop", "trace", "crumbs"]


def test_coverage_gives_the_reason_for_each_model_that_is_not_exact(team):
    found = {model["name"]: model for model in team.json("coverage")["models"]}
    assert {name: model["status"] for name, model in found.items() if model["status"] != "exact"} == {
        "counted_up": "opaque",
        "in_python": "opaque",
        "opted_out": "untraced",
    }
    assert "recursive" in found["counted_up"]["reason"]


def test_the_traced_sql_can_be_previewed(team):
    sql = team.cli("preview", "promised").out
    assert team.rows(f"select shop, amount from ({sql}) where trace is not null order by all") == [
        ("a", 10),
        ("b", 20),
        ("b", 20),
    ]


def test_lineage_runs_unbroken_through_an_ephemeral_model_and_a_snapshot(team):
    found = {node["id"]: node for node in team.json("blast", "raw.orders.amount")["impacted"]}
    assert found["shop_history.amount"]["path"] == [
        "raw.orders.amount",
        "stg_orders.amount",
        "large.amount",
        "by_city.amount",
        "shop_history.amount",
    ]
    assert {place["id"] for place in team.json("blast", "raw.orders.amount")["widened"]} == {"counted_up", "in_python"}


def test_a_second_run_has_nothing_to_do(team):
    assert set(team.run().values()) == {"skipped"}


def test_plain_dbt_traces_too_and_keeps_the_ledger_true(team):
    team.execute("insert into raw.orders values (4, 'a', 30, timestamp '2025-02-01')")
    assert "promised" in {model["name"] for model in team.json("status", expect=1)["stale"]}
    team.dbt("build")
    assert team.json("status")["stale"] == []
    # Plain dbt takes no fingerprint, and only a run can compile a macro that lists columns.
    assert {model["name"] for model in team.json("plan")["models"] if model["action"] != "skipped"} == {"listed"}
    # The incremental table gained the column without losing its older rows.
    assert team.rows("select id, trace is not null from events order by id") == [
        (1, False),
        (2, False),
        (3, False),
        (4, True),
    ]
    # Only Oslo's total changed, though every capsule did.
    assert team.rows("select city, count(*) from shop_history group by all order by all") == [
        ("Bergen", 1),
        ("Oslo", 2),
    ]


def test_a_changed_variable_or_seed_dirties_only_what_reads_it(team):
    team.write({"breadcrumbs.yml": {"vars": {"limit": 15}}, "seeds/shops.csv": "shop,city\na,Oslo\nb,Tromsø\n"})
    worked = {name for name, action in team.run().items() if action != "skipped"}
    assert worked == {"shops", "by_city", "shop_history", "through_source", "hooked"}


def test_a_failed_test_holds_back_what_follows_until_it_passes(team):
    team.execute("insert into raw.orders values (5, 'a', 99, timestamp '2025-03-01')")
    for _ in range(2):
        report = team.json("run", expect=1)
        assert "accepted_values" in report["errors"][0]
        assert team.value("select count(*) from opted_out") == 4
    team.execute("delete from raw.orders where id = 5")
    team.run()


def test_a_column_of_a_models_own_named_trace_gets_a_way_forward(team):
    team.write({"models/clash.sql": "select 1 as trace"})
    assert "trace_column" in team.dbt("run", "--select", "clash", expect=1)
    (team.dir / "models/clash.sql").unlink()


def test_removing_the_product_leaves_a_working_project(team):
    team.cli("remove")
    team.execute("insert into raw.orders values (6, 'a', 10, timestamp '2025-04-01')")
    team.dbt("build", "--threads", "1")
    assert [table for table in existing.TABLES if "trace" in team.columns(table)] == ["own_trace"]
