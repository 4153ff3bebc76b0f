"""Targets that share a database, and settings that come from dbt. The tests of one fixture follow on."""

import json
import shutil

import pytest
from click.testing import CliRunner

from breadcrumb_assets.cli.main import main
from breadcrumbs import deliveries
from breadcrumbs.declared import dbt_process
from breadcrumbs.errors import UsageError
from breadcrumbs.project import Project
from tests.support import Folder, contract

OUTPUT = {"type": "duckdb", "path": "warehouse.duckdb"}
VALIDITY = {"breadcrumbs": {"history": {"valid_from": "since", "valid_to": "until"}}}
FILES = {
    "profiles.yml": {
        "shop": {
            "target": "prod",
            "outputs": {
                **{name: {**OUTPUT, "schema": name} for name in ("prod", "dev")},
                "apart": {"type": "duckdb", "path": "apart.duckdb", "attach": [{"path": "warehouse.duckdb"}]},
            },
        }
    },
    "breadcrumbs.yml": {"settle_seconds": 0},
    "models/sources.yml": {
        "sources": [
            {"name": "hr", "tables": [contract("pay", {"id": "integer", "pay": "integer"}, ["id"])]},
            {"name": "raw", "tables": [{"name": "rates", "config": {"meta": VALIDITY}}]},
        ]
    },
    "models/shown.sql": "select * from {{ source('hr', 'pay') }}",
    "models/rated.sql": "select rate from {{ source('raw', 'rates') }}",
    "models/unnamed.sql": "select pay from hr.pay",
    "models/stored.sql": "{{ config(materialized='table') }} select * from {{ ref('shown') }}",
    "models/last.sql": """
        {{ config(materialized='table') }}
        select pay, '{{ var("breadcrumbs_cut") }}' as cut, cast('{{ env_var("NUMBER", 1) }}' as integer) as n
        from {{ ref('stored') }}""",
}


@pytest.fixture(scope="module")
def prod(tmp_path_factory):
    folder = Folder.new(tmp_path_factory.mktemp("shared"), FILES)
    rates = "(values (1, date '2025-01-01', date '2025-02-01'), (2, date '2025-02-01', null)) t(rate, since, until)"
    folder.execute("create schema raw", f"create table raw.rates as from {rates}")
    folder.deliver("hr.pay", "2025-01-31", "id,pay\n1,10\n")
    folder.deliver("hr.pay", "2025-02-28", "id,pay\n1,20\n")
    folder.run()
    Folder(folder.dir, "dev").run("--cut", "2025-01-31")
    return folder


def shown(folder, schema):
    tables = f"{schema}.shown as s, {schema}.unnamed as u, {schema}.rated"
    return folder.rows(f"select s.pay, u.pay, rate, s.trace.src_set from {tables}")


@pytest.mark.slow
class TestOneDatabase:
    def test_each_target_has_its_own_cut(self, prod):
        assert shown(prod, "prod") == [(20, 20, 2, ["hr.pay@2025-02-28#1"])]
        assert shown(prod, "dev") == [(10, 10, 1, ["hr.pay@2025-01-31#1"])]
        assert prod.value("select pay from hr.pay") == 20
        assert set(prod.run().values()) == {"skipped"}

    def test_dbts_variable_chooses_the_target(self, prod, monkeypatch):
        monkeypatch.setenv("DBT_TARGET", "dev")
        assert prod.json("status")["cut"] == prod.json("reconcile")["datasets"][0]["cut"] == "2025-01-31"
        assert "main target" in prod.cli("pin", "hr.pay", "--cut", "2025-01-31", expect=2).err

    def test_another_target_skips_what_an_edit_does_not_touch(self, prod):
        prod.write({"macros/unused.sql": "{% macro unused() %}{% endmacro %}"})
        actions = Folder(prod.dir, "dev").run("--cut", "2025-01-31")
        assert [name for name, action in actions.items() if action != "skipped"] == []

    def test_a_delivery_that_dev_loads_does_not_move_prod(self, prod):
        prod.deliver("hr.pay", "2025-03-31", "id,pay\n1,30\n")
        Folder(prod.dir, "dev").run()
        assert (shown(prod, "prod")[0][0], shown(prod, "dev")[0][0]) == (20, 30)
        assert "shown" in {model["name"] for model in prod.json("status", expect=1)["stale"]}

    def test_a_file_that_dev_kept_is_found_by_prod(self, prod):
        [gap] = prod.json("reconcile", expect=1)["gaps"]
        assert gap.startswith("hr.pay was last built from")

    def test_a_retry_has_the_cut_of_the_run_that_failed(self, prod, monkeypatch):
        monkeypatch.setenv("NUMBER", "none")
        prod.dbt("build", "--vars", "{breadcrumbs_cut: 2025-01-31}", expect=1)
        monkeypatch.delenv("NUMBER")
        prod.dbt("retry")
        assert prod.rows("select pay, cut from prod.last") == [(10, "2025-01-31")]
        assert prod.json("status")["cut"] == "2025-01-31"

    def test_a_table_deferred_to_in_another_database_gives_its_rows_tags(self, prod):
        shutil.copytree(prod.dir / "target", prod.dir / "state")
        prod.write({"models/after.sql": "{{ config(materialized='table') }} select * from {{ ref('stored') }}"})
        prod.dbt("run", "--select", "after", "--defer", "--state", "state", "--target", "apart")
        apart = Folder(prod.dir, "apart")
        assert apart.columns("after") == ["id", "pay", "trace"]
        assert apart.value("select trace.src_set from after") == ["hr.pay@2025-01-31#1"]

    def test_the_main_target_can_be_named(self, prod):
        prod.write({"breadcrumbs.yml": {"main_target": "dev"}})
        prod.run("--cut", "2025-02-28")
        Folder(prod.dir, "dev").run()
        assert (shown(prod, "prod")[0][:2], prod.value("select pay from hr.pay")) == ((20, 20), 30)


@pytest.mark.slow
def test_only_the_main_target_takes_from_history_and_a_columns_return_is_a_change(tmp_path):
    def declare(terms=(), **columns):
        tables = [contract("pay", {"id": "integer", "pay": "integer", **columns}, ["id"], **dict(terms))]
        folder.write({"models/sources.yml": {"sources": [{"name": "hr", "tables": tables}]}})

    files = {name: FILES[name] for name in ("profiles.yml", "breadcrumbs.yml")}
    model = "{{ config(materialized='table') }} select id, team from {{ source('hr', 'pay') }}"
    folder = Folder.new(tmp_path, {**files, "models/teams.sql": model})
    declare(team="string")
    folder.deliver("hr.pay", "2025-01-31", "id,pay,team\n1,10,a\n")
    folder.run()
    declare({"filter": "pay < 15"}, team="string")
    folder.deliver("hr.pay", "2025-02-28", "id,pay,team\n1,20,a\n")
    assert "Load with --target prod" in Folder(tmp_path, "dev").cli("run", expect=1).out
    declare()
    assert "Load with --target prod" in Folder(tmp_path, "dev").cli("run", expect=1).out
    with folder.project.warehouse() as warehouse:
        deliveries.load_pending(folder.project, warehouse, "hr.pay", "without a build")
    declare(team="string")
    folder.run()
    assert folder.rows("select id, team from prod.teams") == folder.rows("select id, team from hr.pay") == [(1, None)]
    tag, events = "hr.pay@2025-02-28#1", folder.value("select count(*) from ledger.delivery_log")
    for act in (
        ("erase", "hr.pay", "--key", "1"),
        *((verb, tag) for verb in ("accept", "reject", "withdraw", "reload")),
    ):
        assert "--target prod" in Folder(tmp_path, "dev").cli(*act, expect=2).err
    assert folder.value("select count(*) from ledger.delivery_log") == events


SECRETS = {"DBT_ENV_SECRET_TOKEN": "quetzal-1", "PGPASS": "quetzal-2"}
JINJA = {
    "type": "duckdb",
    "path": "{{ var('file') ~ '.duckdb' }}",
    "threads": "{{ env_var('THREADS', 2) | as_number }}",
    "token": "{{ env_var('DBT_ENV_SECRET_TOKEN') }}",
    "pass": "{{ env_var('PGPASS') }}",
    "settings": {"odd": "quetzal-3"},
}


@pytest.fixture
def templated(tmp_path, monkeypatch):
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)
    return Folder.new(tmp_path, {"breadcrumbs.yml": {"vars": {"file": "named"}}, "models/a.sql": "select 1"}, JINJA)


def test_a_profile_is_resolved_by_dbt_once_and_no_secret_is_kept(templated, monkeypatch):
    first = templated.project.connection
    assert (first["path"], first["threads"], first["token"]) == ("named.duckdb", 2, "quetzal-1")
    with monkeypatch.context() as patched:
        patched.setattr(dbt_process, "subprocess", None)
        assert templated.project.connection == first
        patched.setenv("PGPASS", "rotated")
        assert templated.project.connection["pass"] == "rotated"
    assert not any(b"quetzal" in path.read_bytes() for path in templated.dir.glob(".breadcrumbs/**/*.json"))
    monkeypatch.setenv("THREADS", "3")
    assert templated.project.connection["threads"] == 3
    monkeypatch.delenv("PGPASS")
    with pytest.raises(UsageError, match="PGPASS"):
        _ = templated.project.connection


def test_a_secret_that_is_put_together_is_not_kept(templated):
    templated.edit("profiles.yml", "quetzal-3", "\"user:{{ env_var('DBT_ENV_SECRET_TOKEN') }}\"")
    assert templated.project.connection["settings"] == {"odd": "user:quetzal-1"}
    assert not list(templated.dir.glob(".breadcrumbs/**/*.json"))


def test_dbts_variables_choose_the_profile_and_its_folder(templated, monkeypatch, tmp_path):
    templated.write({"elsewhere/profiles.yml": {"other": {"target": "x", "outputs": {"x": OUTPUT}}}})
    assert templated.project.target == "dev"
    monkeypatch.chdir(tmp_path / "models")
    monkeypatch.setenv("DBT_PROFILES_DIR", "../elsewhere")
    monkeypatch.setenv("DBT_PROFILE", "other")
    assert templated.project.target == "x"
    with pytest.raises(UsageError, match="Did you mean x"):
        _ = Project(templated.dir, "y").connection


@pytest.mark.parametrize("variable", [None, "DBT_PROJECT_DIR"])
def test_the_project_is_the_one_that_dbt_would_take(tmp_path, monkeypatch, variable):
    folder = Folder.new(tmp_path / "project", {"models/deep/a.sql": "select 1"})
    monkeypatch.chdir(tmp_path if variable else folder.dir / "models/deep")
    if variable:
        monkeypatch.setenv(variable, "project")
    assert "breadcrumbs.yml" in json.loads(CliRunner().invoke(main, ["init", "--json"]).stdout)["created"]
    assert (folder.dir / "breadcrumbs.yml").exists()


@pytest.mark.parametrize("setting", ["landing", "kept"])
def test_a_url_is_not_taken_for_a_folder(tmp_path, setting):
    folder = Folder.new(tmp_path, {"breadcrumbs.yml": {setting: "ftp://host/x"}})
    assert "is a URL" in folder.cli("run", expect=2).err
    assert not (tmp_path / "ftp:").exists()
