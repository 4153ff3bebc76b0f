{# Plays the loader's next sync. With `stamped: false` it leaves `synced_at` alone, as a fix by hand would. #}
{% macro amend_credit_note(id, amount, stamped=true) %}
    {% call statement('amend', auto_begin=true) %}
        update {{ source('billing', 'credit_notes') }}
        set amount_usd = {{ amount | float }}
            {%- if stamped %}, synced_at = cast({{ dbt.current_timestamp() }} as timestamp){% endif %}
        where credit_note_id = {{ id | int }}
    {% endcall %}
    {% do adapter.commit() %}
{% endmacro %}
