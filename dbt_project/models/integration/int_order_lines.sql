select
    line.order_id,
    line.line_no,
    orders.order_date,
    orders.order_month,
    orders.business_key,
    orders.country_name,
    orders.region,
    line.sku,
    line.quantity,
    cast(line.quantity * line.unit_price * orders.usd_rate as decimal(18, 2)) as line_amount_usd,
    cast(line.quantity * line.unit_cost * orders.usd_rate as decimal(18, 2)) as cost_amount_usd
from {{ source('erp', 'order_lines') }} as line
join {{ ref('int_orders') }} as orders on orders.order_id = line.order_id
where orders.order_status = 'paid'
