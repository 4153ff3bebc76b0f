select credit_month, count(*) as credit_notes, sum(amount_usd) as credited_usd
from {{ ref('int_credit_notes') }}
group by credit_month
