import pytest
from click.testing import CliRunner

from breadcrumb_assets.cli.main import main
from tests.support import Folder


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The example after `breadcrumbs demo`. The tests of one file follow on from one another."""
    folder = Folder(tmp_path_factory.mktemp("demo") / "my démo")
    result = CliRunner().invoke(main, ["demo", str(folder.dir)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    folder.printed = result.stdout
    folder.edit("breadcrumbs.yml", "python_assets:", "settle_seconds: 0\npython_assets:")
    return folder
