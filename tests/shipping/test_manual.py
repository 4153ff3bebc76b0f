"""Each page's `sh` blocks, run in a fresh copy of the example, and its links."""

import re
import shutil

import pytest

from breadcrumb_assets.example import play_loader, write_example
from tests.example.conftest import demo  # noqa: F401
from tests.postgres import for_the_example
from tests.shipping.manual import commands, run_page
from tests.support import ROOT, Folder

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=pytest.mark.slow if page.stem == "tutorial" else pytest.mark.soak)
        for page in PAGES
        if commands(page)
    ],
)
def test_the_commands_on_a_page_run(page, demo, tmp_path):  # noqa: F811
    run_page(page, shutil.copytree(demo.dir, tmp_path / "breadcrumbs-demo"))


@pytest.mark.soak
@pytest.mark.postgres
def test_the_example_and_the_tutorial_on_postgres(postgres, tmp_path, monkeypatch):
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
    run_page(ROOT / "docs/tutorial.md", tmp_path / "demo")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
