models:
  - name: calendar
    description: The days of 2025, which dbt's semantic layer needs.
    time_spine: {standard_granularity_column: date_day}
    columns:
      - {name: date_day, granularity: day}

semantic_models:
  - name: sales
    model: ref('int_order_lines')
    defaults: {agg_time_dimension: order_date}
    primary_entity: order_line
    dimensions:
      - {name: order_date, type: time, type_params: {time_granularity: day}}
      - {name: region, type: categorical}
    measures:
      - {name: revenue_usd, agg: sum, expr: line_amount_usd}
      - {name: cost_usd, agg: sum, expr: cost_amount_usd}

metrics:
  - name: gross_revenue
    label: Gross revenue
    type: simple
    type_params: {measure: revenue_usd}
    config:
      meta: {owner: finance-analytics@example.com}

  - name: cost_of_sales
    label: Cost of sales
    type: simple
    type_params: {measure: cost_usd}

  - name: gross_profit
    label: Gross profit
    type: derived
    type_params:
      expr: gross_revenue - cost_of_sales
      metrics: [{name: gross_revenue}, {name: cost_of_sales}]
    config:
      meta: {owner: finance-analytics@example.com}
