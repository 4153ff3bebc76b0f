"""A wheel, or the git repository, installed into an empty environment far from the checkout.

INSTALL_PYTHONS names other interpreters to try, with spaces between them.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import answers, serving
from tests.support import ROOT, Folder

pytestmark = pytest.mark.slow

UV = shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
TEAMS_DEFINITIONS = """
import dagster as dg
import resources, sensors
from breadcrumb_assets import build_defs

defs = dg.Definitions.merge(dg.Definitions(assets=[dg.AssetSpec("ours")]), build_defs("."))
dg.Definitions.validate_loadable(defs)
print(resources.OWNER, sensors.OWNER, len(defs.resolve_asset_graph().get_all_asset_keys()))
"""


def call(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def listing(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def install(home, python, requirement):
    call(UV, "venv", "--python", python, home / "env", cwd=home)
    call(
        UV,
        "pip",
        "install",
        "--python",
        home / "env",
        "--compile-bytecode",
        "-c",
        ROOT / "constraints.txt",
        requirement,
        cwd=ROOT,
    )
    return home / "env/bin"


@pytest.mark.skipif(UV is None, reason="uv is not installed")
@pytest.mark.parametrize("python", os.environ.get("INSTALL_PYTHONS", sys.executable).split())
@pytest.mark.parametrize("origin", os.environ.get("INSTALL_FROM", "wheel").split())
def test_everything_works_from_an_install(tmp_path, python, origin):
    home = tmp_path / "Équipe données"
    home.mkdir()
    if origin == "wheel":
        call(UV, "build", "--out-dir", tmp_path / "dist", ROOT, cwd=tmp_path)  # from the sdist, so both are checked
    requirement = next((tmp_path / "dist").glob("*.whl")) if origin == "wheel" else f"git+{ROOT.as_uri()}"
    programs = install(home, python, requirement)
    breadcrumbs, installed = programs / "breadcrumbs", listing(home / "env/lib")

    assert "Try next" in call(breadcrumbs, "demo", "ma démo", cwd=home)
    with serving([breadcrumbs, "ui"], home / "ma démo", tmp_path / "ui.log") as (url, _):
        assert answers(f"{url}/server_info")
    with serving([breadcrumbs, "explore"], home / "ma démo", tmp_path / "explore.log") as (url, _):
        assert answers(url)

    own = {f"{package}/__init__.py": "OWNER = 'team'" for package in ("resources", "sensors")}
    files = {
        "seeds/shops.csv": "id\n1\n",
        "models/copied.sql": "select * from {{ ref('shops') }}",
        "definitions.py": TEAMS_DEFINITIONS,
    }
    team = Folder.new(home / "leur projet", files | own)
    call(breadcrumbs, "init", "--macros", cwd=team.dir)
    call(breadcrumbs, "run", cwd=team.dir)
    [row] = json.loads(call(breadcrumbs, "sql", "select trace.src_set from copied", "--json", cwd=team.dir))
    assert row["src_set"][0].startswith("seed.shops@")
    assert call(programs / "python", "definitions.py", cwd=team.dir) == "team team 3\n"
    assert listing(home / "env/lib") == installed


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    call(UV or pytest.skip("uv is not installed"), "build", "--out-dir", folder, ROOT, cwd=folder)
    return next(folder.glob("*.whl"))


@pytest.mark.parametrize(("extra", "beside"), [("", []), ("[databricks]", ["dbt-databricks==1.12.7"])])
def test_pip_needs_no_constraints_and_no_parser_that_must_be_built(tmp_path, wheel, extra, beside):
    options = ("--dry-run", "--ignore-installed", "--report", "report.json")
    call(sys.executable, "-m", "pip", "install", *options, f"{wheel}{extra}", *beside, cwd=tmp_path)
    chosen = {one["metadata"]["name"]: one for one in json.loads((tmp_path / "report.json").read_text())["install"]}
    assert chosen["dbt-core-experimental-parser"]["download_info"]["url"].endswith(".whl")
    assert "dagster-databricks" not in chosen


def test_the_manuals_line_keeps_the_latest_dbt(tmp_path, wheel):
    [line] = re.findall(r"^echo .* uv pip install .*", (ROOT / "docs/reference/dbt.md").read_text(), re.MULTILINE)
    call(UV, "venv", "--python", sys.executable, cwd=tmp_path)
    (tmp_path / "parser.txt").write_text("dbt-core-experimental-parser==2.0.0a4")
    call(UV, "pip", "install", "-p", ".venv", "--overrides", "parser.txt", "dbt-core==1.12.8", cwd=tmp_path)
    call("sh", "-c", line.replace(" uv ", f" '{UV}' ").replace('"$SOURCE"', f"-p .venv '{wheel}'"), cwd=tmp_path)
    assert "dbt-core==1.12.8" in call(UV, "pip", "freeze", "-p", ".venv", cwd=tmp_path)
    team = Folder.new(tmp_path / "team", {"breadcrumbs.yml": {}, "models/one.sql": "select 1 as n"})
    call(tmp_path / ".venv/bin/dbt", "run", "--no-send-anonymous-usage-stats", cwd=team.dir)
    assert team.columns("one") == ["n", "trace"]
