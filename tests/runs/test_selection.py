"""dbt is handed just the nodes that are meant."""

import pytest

from breadcrumbs.runs.execute import execute
from breadcrumbs.runs.request import Request
from tests.support import Folder


@pytest.mark.slow
def test_a_models_name_does_not_select_a_folder_of_that_name(tmp_path):
    files = {
        "breadcrumbs.yml": {},
        "models/orders.sql": "select 1 as id",
        "models/orders/fees.sql": "{{ config(materialized='incremental') }} select 5 as fee",
        "models/old [2024], kept/other.sql": "select 2 as id",
    }
    folder = Folder.new(tmp_path, files)
    folder.run()
    chosen = {"model.shop.orders", "model.shop.other"}
    assert execute(folder.project, Request(scoped=False), chosen).results.keys() == chosen
    assert folder.value("select sum(fee) from fees") == 5
