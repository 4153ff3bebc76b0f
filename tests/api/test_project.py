"""The Python interface and the MCP server, on one project. The last tests change it."""

import asyncio
import inspect
import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

import breadcrumbs
from breadcrumb_assets.cli.main import COMMANDS
from breadcrumbs.errors import BreadcrumbsError, Rebuilt, UsageError
from breadcrumbs.mcp.server import make_server
from breadcrumbs.project import Project
from breadcrumbs.util.results import IncompleteWarning, Result, Table
from tests.api.books import NORWAY, new_books, sales

TAG = "shop.sales@2025-10-31#1"
ASKED = [
    ("status", (), {}),
    ("plan", (), {}),
    ("closes", (), {}),
    ("drift", (), {}),
    ("reconcile", (), {}),
    ("coverage", (), {}),
    ("graph", (), {}),
    ("impact", (TAG,), {}),
    ("blast", ("shop.sales.amount",), {}),
    ("compare", ("september", "current"), {}),
    ("close", ("september",), {"verify": True}),
    ("sql", ("select * from totals order by code",), {}),
    ("explain", ("totals", "total"), {"where": NORWAY, "offset": 3}),
    ("why_changed", ("totals", "total"), {"where": NORWAY, "since": "september"}),
    ("why_missing", ("lines",), {"where": "id = 32"}),
    ("follow", ("shop.sales",), {"where": NORWAY}),
    ("sample", ("lines",), {"schema": "september", "size": 2, "seed": 1}),
]
WRITE_OR_SERVE = {"demo", "init", "remove", "run", "contract", "deliver", "accept", "reject", "withdraw", "reload"}
WRITE_OR_SERVE |= {"erase", "pin", "ui", "explore", "mcp", "spark", "conformance"}


@pytest.fixture(scope="module")
def books(tmp_path_factory):
    return new_books(tmp_path_factory.mktemp("books"))


@pytest.fixture(scope="module")
def project(books):
    return breadcrumbs.open(books.dir)


def tables_in(value):
    if isinstance(value, Table):
        yield value
    for item in value if isinstance(value, list) else vars(value).values() if hasattr(value, "__dict__") else ():
        yield from tables_in(item)


def test_each_command_that_reads_or_closes_is_a_documented_and_typed_method():
    for name in COMMANDS.keys() - WRITE_OR_SERVE:
        method = getattr(Project, name.replace("-", "_"))
        assert method.__doc__ and inspect.signature(method).return_annotation is not inspect.Signature.empty


@pytest.mark.filterwarnings("ignore::breadcrumbs.util.results.IncompleteWarning")
@pytest.mark.parametrize(("name", "arguments", "options"), ASKED, ids=[one[0] for one in ASKED])
def test_a_result_is_the_commands_json_and_its_lists_are_frames(books, project, name, arguments, options):
    found = getattr(project, name)(*arguments, **options)
    flags = [f"--{key}" if value is True else f"--{key}={value}" for key, value in options.items()]
    assert found.to_dict() == books.json(name.replace("_", "-"), *arguments, *flags, expect=None)
    assert isinstance(found, Result | Table) and "zqmail" not in found._repr_html_()
    for value in vars(found).values():
        assert not (type(value) is list and value and not isinstance(value[0], str)), "rows without `to_pandas`"
    for table in tables_in(found):
        frame = table.to_pandas()
        assert len(frame.drop_duplicates()) <= len(frame) == len(table.all())
        assert "zqmail" not in frame.to_csv().lower()


def test_a_frame_has_all_the_rows_behind_a_page(project):
    changed = project.why_changed("totals", "total", where=NORWAY, since="september")
    causes = changed.causes.to_pandas()
    assert (len(changed.causes.page), changed.after - changed.before) == (10, 30)
    assert sorted(json.loads(key)["id"] for key in causes.key) == list(range(1, 31))
    assert causes.amount.sum() == Decimal(30) and set(causes.after - causes.before) == {1}
    assert [cause.key for cause in changed.causes.part(28, 5)] == [{"id": 29}, {"id": 30}]
    cells = project.explain("totals", "total", NORWAY, schema="september").source_cells.to_arrow()
    assert sorted(cells["value"].to_pylist()) == [Decimal(f"{n}.25") for n in range(1, 31)]
    assert len(project.explain("totals", "n", NORWAY).source_rows.to_pandas()) == 30
    [lines] = (one.rows for one in project.follow("shop.sales", NORWAY, show_pii=True).models if one.name == "lines")
    assert sorted(lines.to_pandas().loud) == sorted(f"ZQMAIL{n}@X" for n in range(1, 31))


def test_a_frame_has_no_capsule_unless_asked_and_has_columns_without_rows(project):
    rows = project.sql("select * from totals order by n desc")
    assert list(rows.to_pandas()) == ["code", "total", "n"]
    assert rows.to_arrow(trace=True)["trace"][0].as_py()["src_set"] == [TAG]
    assert list(project.sql("select code from totals where false").to_pandas()) == ["code"]
    assert "kind" in project.why_missing("lines", "id = 1").reasons.to_pandas()


def test_an_incomplete_answer_says_so_in_a_notebook_and_when_it_becomes_a_frame(project):
    found = project.explain("ranked", "picked", NORWAY)
    assert not found.complete and "<b>INCOMPLETE:</b>" in found._repr_html_()
    with pytest.warns(IncompleteWarning, match="ranked"):
        found.source_cells.to_pandas()


def test_a_notebook_shows_values_as_text_and_says_what_it_leaves_out(project):
    assert "&lt;b&gt;SE" in project.sql("select code from totals")._repr_html_()
    assert "5 of 30 shown" in project.explain("totals", "total", NORWAY)._repr_html_()


@pytest.mark.parametrize(
    ("ask", "said"),
    [
        (lambda project: project.follow("shop.sales", NORWAY, limit="1; drop table lines"), "whole number"),
        (lambda project: project.explain("totals", "total", NORWAY, offset=-1), "whole number"),
        (lambda project: project.plan(cut="30/09/2025"), "not a date"),
        (lambda project: project.sign("september", role="auditor", key=__file__), "preparer or approver"),
        (lambda project: project.verify_evidence("nothing.zip"), "no file"),
        (lambda project: project.sql("drop table lines"), "only reads"),
        (lambda project: breadcrumbs.open(Path(__file__).parent), "not a dbt project"),
    ],
)
def test_a_wrong_argument_is_named(project, ask, said):
    with pytest.raises(UsageError, match=said):
        ask(project)


def test_a_close_is_handed_over_from_python(books, project, tmp_path):
    assert books.sealed.tables.to_pandas().set_index("name").rows["lines"] == 31
    assert project.evidence("september", tmp_path / "a.zip", with_data=True).seal == books.sealed.seal
    assert Project.verify_evidence(tmp_path / "a.zip", seal=books.sealed.seal).intact
    here, there = (project.sample("lines", schema=at, size=3, seed=1) for at in ("september", tmp_path / "a.zip"))
    assert [one.row for one in here.rows] == [one.row for one in there.rows]


def test_nothing_is_sealed_while_an_erasure_is_unfinished(project, monkeypatch):
    monkeypatch.setattr("breadcrumbs.state.ledger.erasures.unfinished", lambda warehouse: ["an attempt"])
    with pytest.raises(BreadcrumbsError, match="erasure was interrupted"):
        project.close("october")


def served(server, *calls):
    async def ask():
        async with Client(server) as client:
            return (await client.list_tools()).tools, [await client.call_tool(*call) for call in calls]

    return asyncio.run(ask())


def test_an_assistant_learns_why_a_total_moved_over_standard_input_and_output(books):
    program = str(Path(sys.executable).with_name("breadcrumbs"))
    server = StdioServerParameters(command=program, args=["mcp", "--project", str(books.dir)])
    asked = {"model": "totals", "column": "total", "where": NORWAY, "since": "september", "offset": 28}
    tools, [changed, wrong] = served(server, ("why_changed", asked), ("why_changed", asked | {"limit": 101}))
    answer = changed.structured_content
    assert (answer["before"], answer["after"], answer["complete"], answer["gaps"]) == (472.5, 502.5, True, [])
    assert (answer["causes"]["count"], [one["key"]["id"] for one in answer["causes"]["page"]]) == (30, [29, 30])
    assert wrong.is_error and all(tool.annotations.read_only_hint and tool.description for tool in tools)


def test_every_tool_answers_masked_and_writes_nothing(books, project):
    calls = [
        *((name, {}) for name in ("models", "status", "closes", "reconcile", "coverage")),
        ("models", {"name": "lines"}),
        ("verify_close", {"name": "september"}),
        ("explain", {"model": "lines", "column": "loud", "where": "id = 7"}),
        ("why_changed", {"model": "lines", "column": "email", "where": "id = 7", "since": "september"}),
        ("why_missing", {"model": "lines", "where": "id in (32, 99)"}),
        ("follow", {"dataset": "shop.sales", "where": "lower(code) like 'n%' and amount between 2 and 9"}),
        ("compare", {"a": "september"}),
        ("impact", {"tag": TAG}),
        ("blast", {"name": "shop.sales.email", "limit": 1}),
    ]
    before = (books.dir / "dev.duckdb").read_bytes()
    tools, answers = served(make_server(project), *calls)
    assert {tool.name for tool in tools} == {name for name, _ in calls}
    assert [answer.content for answer in answers if answer.is_error] == []
    assert "zqmail" not in str(answers).lower() and (books.dir / "dev.duckdb").read_bytes() == before
    impacted = answers[-1].structured_content["impacted"]
    assert len(impacted["page"]) == 1 < impacted["count"]


def test_an_answer_carries_its_gaps_and_show_pii_lifts_the_mask(project):
    gappy = ("explain", {"model": "ranked", "column": "picked", "where": NORWAY})
    personal = ("explain", {"model": "lines", "column": "loud", "where": "email = 'zqmail7@x'"})
    _, [partial, shown] = served(make_server(project, show_pii=True), gappy, personal)
    assert not partial.structured_content["complete"] and partial.structured_content["gaps"][0]["model"] == "ranked"
    assert shown.structured_content["value"] == "ZQMAIL7@X"


def test_no_tool_lets_a_where_read_a_masked_column_or_another_target(project):
    guess = {"model": "lines", "column": "id", "where": "loud like 'ZQMAIL7%'"}
    calls = [("explain", guess), ("why_changed", guess | {"since": "september"})]
    calls += [("why_missing", {"model": "lines", "where": guess["where"]})]
    calls += [("follow", {"dataset": "shop.sales", "where": "email > 'a'"}), ("compare", {"a": "other"})]
    _, answers = served(make_server(project), *calls)
    said = [answer.is_error and answer.content[0].text for answer in answers]
    assert all("is personal data" in text for text in said[:-1]) and "'dev' alone" in said[-1]


def test_a_kept_result_blocks_no_run_and_never_mixes_two_answers(books, project):
    same, moved = (project.why_changed("totals", "total", NORWAY, since="september") for _ in range(2))
    cells = project.explain("totals", "total", NORWAY).source_cells
    next(iter(project.explain("totals", "total", NORWAY).source_cells))
    subprocess.run([sys.executable, "-c", "import duckdb; duckdb.connect('dev.duckdb')"], cwd=books.dir, check=True)
    books.run()
    assert len(same.causes.to_pandas()) == 30
    # The totals and the first page stay as they were.
    books.deliver("shop.sales", "2025-11-30", sales(1).replace("29,NO,30", "29,NO,31").replace("30,NO,31", "30,NO,30"))
    books.run()
    for page in (moved.causes, cells):
        with pytest.raises(Rebuilt, match="Ask again"):
            page.to_pandas()
    assert len(same.causes.to_pandas()) == 30


def test_an_open_project_sees_an_edit(books, project):
    assert project.status().edited == []
    books.edit("models/totals.sql", "sum(amount)", "sum(amount) * 2")
    assert project.status().edited == ["totals"]
