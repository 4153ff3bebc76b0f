import signal

import pytest

from breadcrumb_assets import running
from breadcrumb_assets.catch_up import catch_up
from breadcrumb_resources import backlog
from tests.postgres import pgbouncer, postgres  # noqa: F401
from tests.warm_dbt import forking

# A shell's background job ignores SIGINT, and so would every process that a test means to interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests of one file share their fixtures, and those on Spark one server, so each group stays on one worker."""
    for item in items:
        on_spark = item.get_closest_marker("spark")
        item.add_marker(pytest.mark.xdist_group("spark" if on_spark else item.nodeid.partition("::")[0]))
    # The longest groups must not start last.
    items.sort(key=lambda item: (not item.get_closest_marker("spark"), "/shipping/" not in item.nodeid))


@pytest.fixture(autouse=True, scope="session")
def _no_settings_from_outside():
    with pytest.MonkeyPatch.context() as patched:
        for name in ("DAGSTER_HOME", "DBT_PROFILES_DIR", "OPENLINEAGE_URL", "BREADCRUMBS_VERSION"):
            patched.delenv(name, raising=False)
        yield


@pytest.fixture(autouse=True, scope="session")
def _dbt_is_forked():
    with forking():
        yield


@pytest.fixture(autouse=True, scope="module")
def _runs_are_shown_at_once_or_not_at_all(request):
    """A process for each run would double the tests' time. `test_backlog.py` starts real ones."""
    is_looked_at = request.path.parent.name in ("example", "masking") or request.path.name == "test_around_pandas.py"
    with pytest.MonkeyPatch.context() as patched:
        if request.path.name != "test_backlog.py":
            patched.setattr(backlog, "start", catch_up if is_looked_at else lambda project: None)
            patched.setattr(running, "is_new", lambda home: False)
        yield
