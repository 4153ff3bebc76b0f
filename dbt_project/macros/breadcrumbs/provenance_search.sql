{# The rows that name a snapshot: dbt show --inline "{{ provenance_search(ref('orders'), 'erp.order@2025-10-01#1') }}" #}
{% macro provenance_search(relation, tag, trace='trace') -%}
    select * from {{ relation }} where {{ trace_sql('contains', '(' ~ trace ~ ').src_set', trace_text(tag)) }}
{%- endmacro %}
