{{ config(unique_key='credit_note_id') }}
{% if target.type not in ('spark', 'databricks') %}
    {{ config(materialized='incremental') }}
{% elif can_merge() %}
    {{ config(materialized='incremental', incremental_strategy='merge', file_format='delta') }}
{% endif %}

select credit_note_id, credit_month, reason, amount_usd, synced_at
from {{ source('billing', 'credit_notes') }}
{% if is_incremental() -%}
where synced_at > (select max(synced_at) from {{ this }})
{%- endif %}
