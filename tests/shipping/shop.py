"""The plain dbt project that the guide to adopting shows."""

from tests.support import Folder

ORDERS = "(values (1, date '2026-03-02', 10.00), (2, date '2026-03-09', 20.00), (3, date '2026-04-01', 5.00))"
FILES = {
    "models/sources.yml": {
        "sources": [{"name": "raw", "tables": [{"name": "orders"}]}],
        "models": [{"name": "stg_orders", "columns": [{"name": "id", "data_tests": ["unique"]}]}],
    },
    "models/stg_orders.sql": "select id, strftime(day, '%Y-%m') as month, amount from {{ source('raw', 'orders') }}",
    "models/revenue.sql": """{{ config(materialized='table') }}
        select month, sum(amount) as amount from {{ ref('stg_orders') }} group by 1""",
    "macros/sync.sql": """{% macro sync() %}
        {% do run_query("update raw.orders set amount = 25 where id = 2") %}{% do adapter.commit() %}{% endmacro %}""",
}


def new_shop(directory):
    shop = Folder.new(directory, FILES)
    shop.execute("create schema raw", f"create table raw.orders as from {ORDERS} as t(id, day, amount)")
    return shop
