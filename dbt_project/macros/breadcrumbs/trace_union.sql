{#
    The capsule of a row in one branch of a `union all`: trace_union('trace', ['crm', 'erp']). List the other
    branches' relations under `consulted` to name their snapshots too.
#}
{% macro trace_union(trace, names, steps=[], consulted=[]) -%}
    {{ trace_extend(trace, ['union:' ~ names | join('+')] + trace_list(steps), consulted) }}
{%- endmacro %}
