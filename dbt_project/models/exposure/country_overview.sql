select
    country.code,
    revenue.country_name,
    country.region,
    revenue.revenue_usd,
    revenue.profit_usd
from {{ ref('revenue_by_country') }} as revenue
left join {{ source('refdata', 'country') }} as country on country.name = revenue.country_name
