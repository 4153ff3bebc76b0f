{#
    The capsule of a joined row: trace_join('c.trace', 'k.trace', 'country'). A side that matched nothing adds nothing;
    list its relation under `consulted` to name the snapshots that were searched.
#}
{% macro trace_join(left, right, name, steps=[], consulted=[]) -%}
    {%- set ops = [trace_member(left, 'ops'), trace_member(right, 'ops'), trace_steps(['join:' ~ name] + trace_list(steps))] -%}
    {{ trace_capsule(
        trace_src_set([trace_member(left, 'src_set'), trace_member(right, 'src_set')], consulted),
        trace_sql('concat', ops | join(', '))
    ) }}
{%- endmacro %}
