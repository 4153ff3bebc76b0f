"""The commands over the library. dbt is never started: every Project has the sandbox's manifest and profile."""

import json

import pytest
import yaml
from click.testing import CliRunner

from breadcrumb_assets.cli.main import main
from breadcrumbs.audit.close import _obstacles
from breadcrumbs.conformance.sandbox import Sandbox, day
from breadcrumbs.project import Project
from tests.history.support import make_project
from tests.history.test_pins import pin


@pytest.fixture
def project(tmp_path, monkeypatch):
    made = make_project(tmp_path / "project")
    Sandbox(made, None).declare({"k": "string", "v": "int"})
    monkeypatch.setattr(Project, "manifest", made.manifest)
    monkeypatch.setattr(Project, "profile", made.profile)
    monkeypatch.setattr(Project, "for_loading", lambda self: self)
    return made


def cli(project, *arguments, code=0):
    result = CliRunner().invoke(
        main, [*map(str, arguments), "--project", project.dir, "--json"], catch_exceptions=False
    )
    assert result.exit_code == code, result.output
    return json.loads(result.stdout)


def test_deliver_decide_pin_and_reconcile(project, tmp_path):
    (file := tmp_path / "items.csv").write_text("k,v\na,1\nb,x")
    assert "--date" in cli(project, "deliver", "src.item", file, code=2)["error"]
    assert "Did you mean src.item" in cli(project, "deliver", "src.itme", file, "--date", day(1), code=2)["error"]
    cli(project, "deliver", "src.item", file, "--date", day(1), "--rows", 2, "--total", "v=1")
    assert "not loaded" in cli(project, "reconcile", code=1)["gaps"][0]
    with project.warehouse() as warehouse:
        [held] = Sandbox(project, warehouse).load_pending()
    again = cli(project, "reload", held.tag, code=1)
    accepted = cli(project, "accept", again["tag"], "--who", "steward", "--why", "known fault")
    assert (again["status"], accepted["status"], accepted["who"]) == ("held", "loaded", "steward")
    assert "is loaded" in cli(project, "reject", again["tag"], code=2)["error"]
    with project.warehouse() as warehouse:
        pin(Sandbox(project, warehouse).declare({"k": "string", "v": "int"}), 5)
    assert cli(project, "pin", "src.item", "--cut", day(2))["cuts"] == [str(day(2))]
    assert [(line["good"], line["quarantined"]) for line in cli(project, "reconcile")["deliveries"]] == [(1, 1)] * 2
    assert cli(project, "withdraw", again["tag"])["status"] == "withdrawn"
    assert "was last built from" in cli(project, "reconcile", code=1)["gaps"][0]


@pytest.mark.parametrize(("mode", "next_day"), [("changes", 3), ("snapshot", None)])
def test_a_refused_file_stops_a_close_until_it_is_sent_again(box, mode, next_day):
    box.declare(mode=mode).load(2, "k,v\na,1\n")
    refused = box.load(2, "k,w\nb,2\n")
    if next_day:
        box.load(next_day, "k,v\nc,3\n")
    [obstacle] = _obstacles(box.project, box.warehouse, day(5))
    assert obstacle.startswith(f"{refused.tag} was refused")
    box.load(2, "k,v\na,1\nb,2\n", replaces=refused.tag)
    assert list(_obstacles(box.project, box.warehouse, day(5))) == []


def test_a_drafted_contract_loads_its_own_sample(box, tmp_path):
    text = "Orders\n\nRegion;Order No;Price;Placed;Paid;Zip\nN;1;1.234,50;31/01/2025;yes;007\nN;2;2;01/02/2025;no;100\n"
    (file := tmp_path / "orders 2025.csv").write_text(text + "S;1;2;01/02/2025;no;100\n")
    printed = CliRunner().invoke(main, ["contract", str(file)], catch_exceptions=False).stdout
    [table] = yaml.safe_load(printed)["sources"][0]["tables"]
    columns, terms = (
        {column["name"]: column["data_type"] for column in table["columns"]},
        table["config"]["meta"]["breadcrumbs"],
    )
    assert list(columns.values()) == ["string", "bigint", "decimal(18,2)", "date", "boolean", "string"]
    assert (table["name"], terms["key"]) == ("orders", ["region", "order_no"])
    assert box.declare(columns, **terms).load(1, file).good == 3


def test_the_conformance_command_reports_a_case_that_fails(project, monkeypatch):
    assert [outcome["passed"] for outcome in cli(project, "conformance", "--only", "bare header")] == [True]
    monkeypatch.setattr(Sandbox, "rows", lambda *_: [])
    assert "wanted" in cli(project, "conformance", "--only", "bare header", code=1)[0]["problem"]
    assert not (project.dir / "warehouse.duckdb").exists()


def test_spark_says_plainly_that_java_is_missing_also_outside_a_project(monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["spark", "--delta"], catch_exceptions=False)
    assert result.exit_code == 1 and "needs Java" in result.stderr
