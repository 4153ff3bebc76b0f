{#
    Fails for rows without a whole capsule. A model that reads no source has empty arrays, and passes. Set
    `allow_untraced` for a table with rows older than tracing; incremental models and snapshots have it by default.
#}
{% test trace_present(model, column_name='trace', allow_untraced=none) %}
    {%- set keeps_history = [] -%}
    {%- for node in (graph.nodes.values() if execute and allow_untraced is none else []) -%}
        {%- if node.relation_name == model | string and node.config.materialized in ('incremental', 'snapshot') -%}
            {%- do keeps_history.append(node) -%}
        {%- endif -%}
    {%- endfor -%}
    select *
    from {{ model }}
    where (
        ({{ column_name }}).src_set is null or ({{ column_name }}).ops is null or ({{ column_name }}).prov_hash is null
        or ({{ column_name }}).build.run_id is null or ({{ column_name }}).build.ts is null
    )
    {% if allow_untraced or keeps_history %}and {{ column_name }} is distinct from null{% endif %}
{% endtest %}
