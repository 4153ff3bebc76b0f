with customers as (

    select 'crm-' || cast(customer_id as {{ dbt.type_string() }}) as business_key, name, email, country_code
    from {{ source('crm', 'customers') }}
    where is_active = 1

    union all

    select 'erp-' || account_no as business_key, account_name, contact_email, country
    from {{ source('erp', 'customers') }}
    where status = 'open'

)

select
    customers.business_key,
    customers.name,
    lower(trim(customers.email)) as email_std,
    customers.country_code,
    country.name as country_name,
    country.region
from customers
left join {{ source('refdata', 'country') }} as country on country.code = customers.country_code
