{# Fails for traced rows that name no snapshot of the dataset. #}
{% test trace_names_dataset(model, dataset, column_name='trace') %}
    {%- set datasets = trace_sql('transform', column_name ~ '.src_set', "regexp_extract(e, '^(.*)@', 1)") -%}
    select *
    from {{ model }}
    where {{ column_name }} is not null and not coalesce(array_contains({{ datasets }}, {{ trace_text(dataset) }}), false)
{% endtest %}
