{% if target.type == 'postgres' -%}
select
    region,
    sum(line_amount_usd) filter (where order_month = '2025-07') as july,
    sum(line_amount_usd) filter (where order_month = '2025-08') as august,
    sum(line_amount_usd) filter (where order_month = '2025-09') as september
from {{ ref('int_order_lines') }}
group by region
{%- else -%}
select *
from (
    select region, order_month, line_amount_usd from {{ ref('int_order_lines') }}
)
pivot (
    sum(line_amount_usd) for order_month in ('2025-07' as july, '2025-08' as august, '2025-09' as september)
)
{%- endif %}
