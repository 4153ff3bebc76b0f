"""What a newcomer meets first."""

import pytest

from breadcrumb_assets.cli.answers import short_key
from tests.support import Folder


@pytest.mark.parametrize(("path", "is_cleaned"), [("target/shop.duckdb", True), ("targets/shop.duckdb", False)])
def test_history_that_dbt_clean_would_delete_is_warned_of(tmp_path, path, is_cleaned):
    files = {"breadcrumbs.yml": {}, "models/two.sql": "select 1 as id union all select 2"}
    shop = Folder.new(tmp_path, files, {"type": "duckdb", "path": path})
    assert ("`dbt clean` would delete" in shop.cli("run").err) == is_cleaned
    assert "2 rows of two. Choose one, as with --where" in shop.cli("explain", "two", "id", expect=2).err


def test_a_whole_row_that_stands_for_a_key_is_shortened_in_text():
    assert short_key(dict(zip("abcde", range(5), strict=True))) == "a = 0, b = 1, c = 2, d = 3, e = 4"
    assert short_key(dict(zip("abcdef", range(6), strict=True))) == "a = 0, b = 1, c = 2, d = 3 and 2 more"


def test_a_misspelt_setting_is_answered_with_the_nearest(tmp_path):
    said = Folder.new(tmp_path, {"breadcrumbs.yml": {"trak": True}}).cli("status", expect=2).err
    assert "trak" in said and "Did you mean track?" in said
