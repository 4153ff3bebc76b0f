"""An order-to-revenue project whose blast radius is known by heart."""

from tests.support import contract

LINES = """\
order_id,line_no,order_status,quantity,{amount},cost_amount_usd
1,1,paid,1,100,60
1,2,paid,2,40,25
2,1,paid,1,120,70
3,1,paid,1,60,35
3,2,paid,1,30,20
4,1,paid,2,150,90
5,1,paid,1,80,50
6,1,paid,1,90,55
7,1,paid,1,70,40
8,1,paid,1,80,50
9,1,cancelled,3,500,300
10,1,open,1,45,30
"""
FACT = """
    {{{{ config(materialized='table', meta={{'owner': 'warehouse@example.com'}}) }}}}
    select order_id, line_no, date '2025-09-30' as order_date, quantity,
        {amount} as revenue_usd, cost_amount_usd as cost_usd
    from {{{{ source('raw', 'order_lines') }}}}
    where order_status = 'paid'"""


def sources(amount="line_amount_usd", **meta):
    def field(name, kind, **more):
        return {"data_type": kind, "config": {"meta": {"source_field": f"order_lines.{name}", **more}}}

    columns = {
        "order_id": "integer",
        "line_no": "integer",
        "order_status": field("order_status", "string"),
        "quantity": "integer",
        amount: field(amount, "integer", **meta),
        "cost_amount_usd": field("cost_amount_usd", "integer"),
    }
    return {"sources": [{"name": "raw", "tables": [contract("order_lines", columns, ["order_id", "line_no"])]}]}


def simple(name, measure):
    return {"name": name, "label": name, "type": "simple", "type_params": {"measure": measure}}


def report(name, mart, consumer):
    uses = {
        "marts": [mart],
        "consumers": [{"name": consumer, "email": f"{name}@example.com", "use_case": f"reads {name}"}],
    }
    return {
        "name": name,
        "type": "dashboard",
        "owner": {"email": "bi@example.com"},
        "config": {"meta": {"breadcrumbs": uses}},
    }


FILES = {
    "breadcrumbs.yml": {"settle_seconds": 0},
    "models/sources.yml": sources(),
    "models/fct_order_lines.sql": FACT.format(amount="line_amount_usd"),
    "models/days.sql": "select date '2025-09-30' as date_day",
    "models/layer.yml": {
        "models": [
            {
                "name": "days",
                "time_spine": {"standard_granularity_column": "date_day"},
                "columns": [{"name": "date_day", "granularity": "day"}],
            }
        ],
        "semantic_models": [
            {
                "name": "sales",
                "model": "ref('fct_order_lines')",
                "defaults": {"agg_time_dimension": "order_date"},
                "primary_entity": "line",
                "dimensions": [
                    {"name": "order_date", "type": "time", "type_params": {"time_granularity": "day"}},
                    {"name": "is_first", "type": "categorical", "expr": "line_no = 1"},
                ],
                "measures": [
                    {"name": "revenue", "agg": "sum", "expr": "revenue_usd"},
                    {"name": "cost", "agg": "sum", "expr": "cost_usd"},
                    {"name": "units", "agg": "sum", "expr": "quantity"},
                ],
            }
        ],
        "metrics": [
            simple("gross_revenue", "revenue"),
            simple("total_cost", "cost"),
            simple("first_line_units", "units") | {"filter": "{{ Dimension('line__is_first') }}"},
            {
                "name": "gross_profit",
                "label": "gross_profit",
                "type": "derived",
                "type_params": {"expr": "gross_revenue - total_cost", "metrics": ["gross_revenue", "total_cost"]},
            },
        ],
        "saved_queries": [
            {"name": "daily_sales", "query_params": {"metrics": ["gross_revenue"]}},
            {"name": "margins", "query_params": {"metrics": ["gross_profit"]}},
        ],
        "exposures": [
            report("sales_board", "daily_sales", "Head of sales"),
            report("forecast", "daily_sales", "Demand planner"),
            report("margin_review", "margins", "Financial controller"),
        ],
    },
}
