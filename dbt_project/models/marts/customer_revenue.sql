select
    business_key,
    sum(line_amount_usd) as revenue_usd,
    max(order_date) as last_order_date
from {{ ref('int_order_lines') }}
group by business_key
