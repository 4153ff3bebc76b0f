select
    country_name,
    sum(quantity) as units,
    sum(line_amount_usd) as revenue_usd,
    sum(line_amount_usd - cost_amount_usd) as profit_usd
from {{ ref('int_order_lines') }}
group by country_name
