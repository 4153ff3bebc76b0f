import ast
import subprocess
import sys

import pytest

from tests.support import ROOT

# folder -> the packages that it must not import
FORBIDDEN = {
    "breadcrumbs": {
        "dagster",
        "dagster_dbt",
        "dagster_databricks",
        "breadcrumb_resources",
        "breadcrumb_sensors",
        "breadcrumb_assets",
    },
    "resources": {"breadcrumb_sensors", "breadcrumb_assets"},
    "sensors": {"breadcrumb_assets"},
}


def imported(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from [node.module or ""] if isinstance(node, ast.ImportFrom) else (name.name for name in node.names)


def offences(folder, source):
    modules = list(imported(source))
    against_the_flow = [name for name in modules if name.split(".")[0] in FORBIDDEN.get(folder, ())]
    return against_the_flow + [name for name in modules if name.startswith("dagster._")]


@pytest.mark.parametrize("folder", [*FORBIDDEN, "breadcrumb_assets"])
def test_imports_point_one_way_and_use_only_dagsters_public_names(folder):
    found = {str(path): offences(folder, path.read_text()) for path in (ROOT / folder).rglob("*.py")}
    assert len(found) > 1 and {path: names for path, names in found.items() if names} == {}


def test_an_import_against_the_flow_is_caught():
    assert offences("resources", "def late():\n    from breadcrumb_sensors.runs import CUT_TAG") == [
        "breadcrumb_sensors.runs"
    ]


def test_a_run_with_nothing_to_do_imports_nothing_slow():
    script = (
        "import sys, breadcrumb_assets.cli.build; print(*{'dagster', 'dbt', 'pandas', 'sqlglot'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"
