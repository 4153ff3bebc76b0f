{# An input row's capsule after one or more steps: trace_extend('c.trace', 'filter:is_active = 1'). #}
{% macro trace_extend(trace, steps=[], consulted=[]) -%}
    {{ trace_capsule(
        trace_src_set([trace_member(trace, 'src_set')], consulted),
        trace_sql('concat', trace_member(trace, 'ops') ~ ', ' ~ trace_steps(steps))
    ) }}
{%- endmacro %}
