{# The capsule of a row that comes straight from a dataset. `tag` is text, such as 'crm.customer@2025-10-01#1'. #}
{% macro trace_seed(tag, steps=[]) -%}
    {{ trace_capsule(trace_sql('array', trace_text(tag)), trace_steps(['source:' ~ tag.rpartition('@')[0]] + trace_list(steps))) }}
{%- endmacro %}
