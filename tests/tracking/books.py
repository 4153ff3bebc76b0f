"""An ordinary project: tables that a loader updates in place, an incremental model, a dbt snapshot and tests."""

from tests.support import Folder

ORDERS = """
    create table {raw}.orders as select cast(id as integer) as id, cast(customer as integer) as customer, month,
    currency, cast(amount as decimal(10, 2)) as amount, cast(synced as integer) as synced
    from (values (1, 1, '03', 'EUR', 10, 1), (2, 2, '03', 'USD', 20, 1))
    as t (id, customer, month, currency, amount, synced)"""
CUSTOMERS = """
    create table {raw}.customers as select * from (values (1, 'Ada Quill', 'gold'), (2, 'Bo Tarrant', 'silver'))
    as t (id, name, tier)"""
RATES = """
    create table {raw}.rates as select currency, cast(rate as decimal(6, 2)) as rate
    from (values ('EUR', 1), ('USD', 1)) as t (currency, rate)"""


def sources(raw="raw", **orders):
    unique = [{"name": "id", "data_tests": ["unique"]}]
    tables = [
        {"name": "orders", "columns": unique, "config": {"meta": {"breadcrumbs": orders}}},
        {"name": "customers", "columns": [*unique, {"name": "name", "config": {"meta": {"pii": True}}}]},
        {"name": "rates", "config": {"meta": {"breadcrumbs": {"track": {"key": ["currency"]}}}}},
    ]
    return {"sources": [{"name": "raw", "schema": raw, "tables": tables}]}


PLAIN = {
    "models/stg.sql": "select * from {{ source('raw', 'orders') }}",
    "models/total.sql": """
        {{ config(materialized='table') }}
        select month, sum(amount) as amount from {{ ref('stg') }} group by month""",
}
INCREMENTAL = {
    "models/lines.sql": """
        {{ config(materialized='incremental', unique_key='id', incremental_strategy=var('strategy', none)) }}
        select o.id, o.month, o.synced, o.amount * r.rate as usd
        from {{ ref('stg') }} as o join {{ source('raw', 'rates') }} as r on r.currency = o.currency
        {% if is_incremental() %} where o.synced > (select max(synced) from {{ this }}) {% endif %}""",
    "models/revenue.sql": """
        {{ config(materialized='table') }}
        select month, sum(usd) as usd from {{ ref('lines') }} group by month""",
}
SNAPSHOT = {
    "snapshots/tiers.sql": """
        {% snapshot tiers %}
        {{ config(unique_key='id', strategy='check', check_cols='all') }}
        select * from {{ source('raw', 'customers') }}
        {% endsnapshot %}""",
}


def books(directory, *parts, settings=None, connection=None, raw="raw", project=None, **orders):
    """`parts` are files to add to the plain models, and `orders` is that source's `meta.breadcrumbs`."""
    files = {
        "breadcrumbs.yml": {"track": True} if settings is None else settings,
        "models/raw.yml": sources(raw, **orders),
    }
    for part in (PLAIN, *parts):
        files |= part
    folder = Folder.new(directory, files, connection, **(project or {}))
    folder.execute(f"create schema {raw}", *(sql.format(raw=raw) for sql in (ORDERS, CUSTOMERS, RATES)))
    return folder


def tag_of(folder, dataset="raw.orders"):
    return folder.json("status", expect=None)["snapshots"][dataset]
