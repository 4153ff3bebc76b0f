{# Fails for traced rows that name no snapshot of the dataset. #}
{% test trace_names_dataset(model, dataset, column_name='trace') %}
    {%- set datasets = trace_sql('transform', '(' ~ column_name ~ ').src_set', trace_sql('dataset', 'e')) -%}
    select *
    from {{ model }}
    where {{ column_name }} is distinct from null
        and not coalesce({{ trace_sql('contains', datasets, trace_text(dataset)) }}, false)
{% endtest %}
