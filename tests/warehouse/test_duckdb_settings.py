"""A patch or a build without dbt has the settings of dbt's own connection, or is left to dbt."""

import pytest
from dbt.adapters.duckdb.credentials import DuckDBCredentials
from dbt.adapters.duckdb.environments import Environment

from tests.history.support import make_project

SETTINGS = "select name, value from duckdb_settings()"
OURS_ALONE = {"file_search_path", "enable_progress_bar", "max_vacuum_tasks"}  # dbt starts in the project's folder


@pytest.mark.parametrize(
    "given",
    [
        {},
        {"settings": {"timezone": "Asia/Tokyo", "integer_division": True, "default_collation": "nocase"}},
        {"config_options": {"default_order": "desc", "default_null_order": "nulls_first"}},
    ],
)
def test_every_setting_is_dbts(tmp_path, given):
    target = {"path": str(tmp_path / "w.duckdb"), **given}
    project = make_project(tmp_path, {"type": "duckdb", **target})
    with project.warehouse() as warehouse, warehouse.settings.as_dbt(project):
        assert warehouse.settings.stands_in_for_dbt(project)
        ours = {tuple(row.values()) for row in warehouse.run(SETTINGS)}
    credentials = DuckDBCredentials(database="w", **target)
    with Environment.initialize_db(credentials) as connection:
        dbts = set(Environment.initialize_cursor(credentials, connection.cursor()).execute(SETTINGS).fetchall())
    assert {name for name, _ in ours ^ dbts} <= OURS_ALONE


def test_a_target_with_extensions_is_left_to_dbt(tmp_path):
    project = make_project(tmp_path, {"type": "duckdb", "path": "w.duckdb", "extensions": ["icu"]})
    with project.warehouse() as warehouse:
        assert not warehouse.settings.stands_in_for_dbt(project)
