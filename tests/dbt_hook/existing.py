"""A dbt project that was written with no thought of tracing, and uses most of what dbt offers."""

RAW = (
    "create schema raw",
    "create table raw.orders as from (values (1, 'a', 10, timestamp '2025-01-01'), "
    "(2, 'b', 20, timestamp '2025-01-02'), (3, 'b', 20, timestamp '2025-01-02')) t(id, shop, amount, loaded_at)",
    "create table raw.prices as from (values (1, 'a', 5, date '2025-01-01', date '2025-06-01'), "
    "(2, 'a', 6, date '2025-06-01', null)) t(price_sk, shop, price, from_date, to_date)",
    "create table raw.notes as select 'a' as shop, 'first' as trace",
)
SOURCES = {
    "sources": [
        {
            "name": "raw",
            "tables": [
                {
                    "name": "orders",
                    "config": {"loaded_at_field": "loaded_at"},
                    "columns": [{"name": "id", "data_tests": ["unique", "not_null"]}],
                },
                {"name": "notes"},
            ],
        },
        {
            "name": "files",
            "tables": [{"name": "regions", "config": {"meta": {"external_location": "data/{name}.csv"}}}],
        },
        {"name": "seeded", "schema": "main", "tables": [{"name": "shops"}]},
    ]
}
FILES = {
    "data/regions.csv": "shop,region\na,north\nb,south\n",
    "seeds/shops.csv": "shop,city\na,Oslo\nb,Bergen\n",
    "packages.yml": {"packages": [{"local": "local/helpers"}]},
    "local/helpers/dbt_project.yml": {"name": "helpers", "version": "1.0"},
    "local/helpers/models/from_package.sql": "select 1 as one",
    "local/helpers/macros/listing.sql": """
        {% macro every_column(relation) %}
          {{ adapter.get_columns_in_relation(relation) | map(attribute='quoted') | join(', ') if execute else 1 }}
        {% endmacro %}""",
    "models/sources.yml": SOURCES,
    "models/staging/stg_orders.sql": "select * from {{ source('raw', 'orders') }}",
    "models/staging/large.sql": """
        {{ config(materialized='ephemeral') }}
        select * from {{ ref('stg_orders') }} where amount > {{ var('limit', 5) }}""",
    "models/with spaces/by_city.sql": """
        {{ config(materialized='table', alias='CityTotals', schema='marts') }}
        select city, region, sum(amount) as amount
        from {{ ref('large') }} join {{ ref('shops') }} using (shop) join {{ source('files', 'regions') }} using (shop)
        group by all""",
    "models/through_source.sql": "{{ config(materialized='table') }} select city from {{ source('seeded', 'shops') }}",
    "models/listed.sql": """
        {{ config(materialized='table') }}
        select distinct {{ helpers.every_column(ref('promised')) }} from {{ ref('promised') }}""",
    "models/promised.sql": "select shop, amount from {{ ref('stg_orders') }}",
    "models/events.sql": """
        {{ config(materialized='incremental', unique_key='id') }}
        select * from {{ ref('stg_orders') }}
        {% if is_incremental() %} where loaded_at > (select max(loaded_at) from {{ this }}) {% endif %}""",
    "models/hooked.sql": """
        {{ config(materialized='table', post_hook="insert into {{ this }} values ('?', 'unknown')") }}
        select * from {{ ref('shops') }}""",
    "models/in_python.py": """
        def model(dbt, session):
            dbt.config(materialized="table")
            return dbt.ref("promised").df().drop_duplicates()
        """,
    "models/opted_out.sql": """
        {{ config(materialized='table', meta={'breadcrumbs': {'trace': false}}) }}
        select * from {{ ref('promised') }}""",
    "models/after_opt_out.sql": "select * from {{ ref('opted_out') }}",
    "models/own_trace.sql": """
        {{ config(meta={'breadcrumbs': {'trace_column': 'crumbs'}}) }}
        select * from {{ source('raw', 'notes') }}""",
    "models/counted_up.sql": """
        with recursive steps(n) as (
            select min(id) from {{ ref('stg_orders') }} union all select n + 1 from steps where n < 3)
        select * from steps""",
    "snapshots/shop_history.sql": """
        {% snapshot shop_history %}
        {{ config(unique_key='city', strategy='check', check_cols='all') }}
        select * from {{ ref('by_city') }}
        {% endsnapshot %}""",
    "tests/promised_is_all_of_staging.sql": """
        select * from {{ ref('promised') }} except select shop, amount from {{ ref('stg_orders') }}""",
    "models/models.yml": {
        "models": [
            {
                "name": "promised",
                "config": {"materialized": "table", "contract": {"enforced": True}},
                "columns": [
                    {"name": "shop", "data_type": "varchar", "constraints": [{"type": "not_null"}]},
                    {
                        "name": "amount",
                        "data_type": "integer",
                        "data_tests": [{"accepted_values": {"arguments": {"values": [10, 20, 30]}}}],
                    },
                ],
            }
        ],
        "unit_tests": [
            {
                "name": "listed_drops_duplicates",
                "model": "after_opt_out",
                "given": [{"input": "ref('opted_out')", "rows": [{"shop": "z", "amount": 1}]}],
                "expect": {"rows": [{"shop": "z", "amount": 1}]},
            },
            {
                "name": "promised_keeps_two_columns",
                "model": "promised",
                "given": [{"input": "ref('stg_orders')", "rows": [{"shop": "z", "amount": 1}]}],
                "expect": {"rows": [{"shop": "z", "amount": 1}]},
            },
        ],
    },
}
TABLES = (
    *("stg_orders", 'main_marts."CityTotals"', "through_source", "listed", "promised", "events", "hooked", "in_python"),
    *("opted_out", "after_opt_out", "own_trace", "counted_up", "from_package", "shops", "shop_history"),
)
