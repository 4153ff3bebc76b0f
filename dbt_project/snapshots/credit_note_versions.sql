{% snapshot credit_note_versions %}

{{ config(
    schema='integration',
    unique_key='credit_note_id',
    strategy='timestamp',
    updated_at='synced_at',
    file_format='delta',
    enabled=can_merge(),
) }}

select credit_note_id, amount_usd, synced_at
from {{ source('billing', 'credit_notes') }}

{% endsnapshot %}
