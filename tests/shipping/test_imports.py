import ast
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import networkx
import pytest

from breadcrumbs.engines import ENGINES
from breadcrumbs.sql.steps import Step
from breadcrumbs.sql.steps.kinds import ParsedStep
from tests.support import ROOT

FOLDERS = ("breadcrumbs", "resources", "sensors", "breadcrumb_assets")
SOURCE = {str(path.relative_to(ROOT)): path.read_text() for name in FOLDERS for path in (ROOT / name).rglob("*.py")}


@pytest.mark.parametrize(
    "added",
    [
        "def late():\n    import breadcrumbs.runs.plan",
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from breadcrumbs.project import Project",
    ],
)
def test_the_import_contract_fails_when_a_circle_is_added(tmp_path, added):
    for name in FOLDERS:
        installed_as = name if name.startswith("breadcrumb") else f"breadcrumb_{name}"
        shutil.copytree(ROOT / name, tmp_path / installed_as, ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "breadcrumbs/state/ledger/circle.py").write_text(added)
    command = [Path(sys.executable).with_name("lint-imports"), "--no-cache", "--config", ROOT / "pyproject.toml"]
    said = subprocess.run(command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": "."}, capture_output=True, text=True)
    assert said.returncode == 1 and "breadcrumbs.state.ledger.circle" in said.stdout
    assert "A folder imports only from the folders below it BROKEN" in said.stdout


def circles(sources):
    """The groups of modules that import each other, also for types or inside a function."""
    installed = {"resources": "breadcrumb_resources", "sensors": "breadcrumb_sensors"}
    modules = {}
    for path, text in sources.items():
        folder, *parts = path.removesuffix(".py").removesuffix("/__init__").split("/")
        modules[".".join([installed.get(folder, folder), *parts])] = text
    graph = networkx.DiGraph()
    for name, text in modules.items():
        for node in ast.walk(ast.parse(text)):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                package = getattr(node, "module", None)
                imported = (f"{package}.{alias.name}", package or alias.name)
                graph.add_edge(name, next((one for one in imported if one in modules), ""))
    return [group for group in networkx.strongly_connected_components(graph) if len(group) > 1]


def test_no_two_modules_import_each_other():
    assert circles({"a/b.py": "from a import c", "a/c.py": "def late():\n    import a.b"}) == [{"a.b", "a.c"}]
    assert circles(SOURCE) == []


def test_only_dagsters_public_names_are_used():
    assert [name for name, text in SOURCE.items() if "dagster._" in text] == []


def test_only_three_folders_compare_an_engines_name():
    compared = re.compile(rf"""(==|!=|\bin \(|\bcase) ?["']({"|".join(ENGINES)})["']""")
    assert compared.search('if dialect == "spark":')
    allowed = ("breadcrumbs/sql/dialects/", "breadcrumbs/engines/", "breadcrumbs/dbt_hook/adapters/")
    assert [name for name, text in SOURCE.items() if compared.search(text) and not name.startswith(allowed)] == []


def test_every_kind_of_step_is_listed_for_mypy():
    def leaves(kind):
        own = [child for child in kind.__subclasses__() if child.__module__.startswith("breadcrumbs.sql.steps.")]
        return {leaf for child in own for leaf in leaves(child)} or {kind}

    assert leaves(Step) == set(ParsedStep.__args__)


def test_a_run_with_nothing_to_do_imports_nothing_slow():
    script = (
        "import sys, breadcrumb_assets.cli.build; print(*{'dagster', 'dbt', 'pandas', 'sqlglot'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"
