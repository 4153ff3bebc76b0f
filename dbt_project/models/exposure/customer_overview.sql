select
    customer.business_key,
    customer.name,
    customer.email_std,
    customer.country_name,
    revenue.revenue_usd,
    revenue.last_order_date
from {{ ref('int_customer') }} as customer
left join {{ ref('customer_revenue') }} as revenue on revenue.business_key = customer.business_key
