"""The guides, each followed in a fresh project; the generated reference; and the README's links."""

import re
import shutil

import click
import pytest
from click.testing import CliRunner

from breadcrumb_assets.cli.main import COMMANDS, main
from breadcrumb_assets.example import play_loader, write_example
from docs import generate
from tests.example.conftest import demo  # noqa: F401
from tests.postgres import for_the_example
from tests.shipping.manual import ON_ANY_ENGINE, commands, run_page
from tests.shipping.shop import new_shop
from tests.support import ROOT, Folder

GUIDES = sorted((ROOT / "docs/guides").glob("*.md"))


@pytest.mark.slow
@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_runs_and_prints_what_it_shows(page, demo, tmp_path):  # noqa: F811
    is_adopting = page.stem == "adopt-a-project"
    run_page(page, new_shop(tmp_path).dir if is_adopting else shutil.copytree(demo.dir, tmp_path / "breadcrumbs-demo"))


@pytest.mark.parametrize("page", ["```sh\nfalse\n```", "```sh\necho 30.00\n```\n```text\n35.00\n```"])
def test_a_page_fails_if_a_command_does_or_prints_something_else(page, tmp_path):
    (tmp_path / "page.md").write_text(page)
    with pytest.raises(AssertionError):
        run_page(tmp_path / "page.md", tmp_path)


def test_no_other_page_has_a_command_that_is_not_run():
    others = [page for page in (ROOT / "docs").rglob("*.md") if page not in GUIDES]
    assert [line for page in others for line in commands(page) if "uv pip install" not in line] == []
    adopting = commands(ROOT / "docs/guides/adopt-a-project.md")
    assert [line for line in commands(ROOT / "README.md") if line not in adopting and line[:4] != "make"] == []


@pytest.mark.soak
@pytest.mark.postgres
def test_the_example_and_the_guides_on_postgres(postgres, tmp_path, monkeypatch):
    for name, value in for_the_example(postgres.new_database()).items():
        monkeypatch.setenv(name, value)
    write_example(tmp_path / "demo", 8_000)
    for name in ("duckdb", "postgres"):
        play_loader(Folder(tmp_path / "demo", name).project)
        Folder(tmp_path / "demo", name).run()
    found = Folder(tmp_path / "demo").json("compare", "duckdb", "postgres")
    assert found["same"] and all(model["same_snapshots"] for model in found["models"])
    hashes = "select distinct (trace).prov_hash from marts.revenue_by_country"
    assert Folder(tmp_path / "demo", "duckdb").rows(hashes) == Folder(tmp_path / "demo", "postgres").rows(hashes)
    for page in ON_ANY_ENGINE:
        run_page(page, tmp_path / "demo", same_output=False)


def test_the_reference_is_what_the_code_gives():
    stale = [name for name, text in generate.pages().items() if (generate.FOLDER / name).read_text() != text]
    assert stale == [], "Run `make docs`."


def test_every_option_and_setting_is_described():
    every = (main.get_command(click.Context(main), name) for name in COMMANDS)
    options = ((command.name, one) for command in every for one in command.params if isinstance(one, click.Option))
    assert [(name, one.name) for name, one in options if not one.help] == []
    assert re.findall(r"^\| `\w+` .*\|  \|$", generate.pages()["settings.md"], re.MULTILINE) == []


def test_help_groups_the_commands_by_job_with_the_everyday_ones_first():
    printed = CliRunner().invoke(main, ["--help"]).stdout
    assert re.search(r"Every day:\n  run .*Close a month:\n  close ", printed, re.DOTALL)
    assert re.findall(r"^  ([a-z-]+)  ", printed.partition("Every day:")[2], re.MULTILINE) == list(COMMANDS)


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md"])
def test_every_link_outside_the_site_leads_somewhere(name):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / name).read_text()):
        linked = ROOT / (target or name)
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
