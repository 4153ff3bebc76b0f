with orders as (

    select *, substr(cast(order_date as {{ dbt.type_string() }}), 1, 7) as order_month
    from {{ source('erp', 'orders') }}

)

select
    orders.order_id,
    orders.order_date,
    orders.order_month,
    orders.order_status,
    orders.currency,
    fx_rate.usd_rate,
    customer.business_key,
    customer.country_name,
    customer.region
from orders
join {{ ref('int_customer') }} as customer on customer.business_key = orders.customer_key
left join {{ source('refdata', 'fx_rate') }} as fx_rate
    on fx_rate.currency = orders.currency and fx_rate.month = orders.order_month
