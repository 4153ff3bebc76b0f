"""dbt is handed just the nodes that are meant."""

import pytest

from breadcrumbs.runs.release import Scope, bring_up_to_date
from breadcrumbs.runs.request import Request
from tests.support import Folder


@pytest.mark.slow
def test_a_models_name_selects_no_folder_package_or_version_of_that_name(tmp_path):
    files = {
        "breadcrumbs.yml": {},
        "models/orders.sql": "select 1 as id",
        "models/orders/fees.sql": "{{ config(materialized='incremental') }} select 5 as fee",
        "models/old [2024], kept/other.sql": "select 2 as id",
        "models/shop.sql": "select 3 as id",
        "models/a+b/price_v1.sql": "select 4 as id",
        "models/a+b/price_v2.sql": "select 5 as id",
        "models/all.yml": {"models": [{"name": "price", "versions": [{"v": 1}, {"v": 2}]}]},
    }
    folder = Folder.new(tmp_path, files)
    folder.run()
    chosen = {"model.shop.orders", "model.shop.other", "model.shop.shop", "model.shop.price.v1"}
    assert bring_up_to_date(folder.project, Request(scoped=False), Scope(chosen=chosen)).results.keys() == chosen
    assert folder.value("select sum(fee) from fees") == 5
