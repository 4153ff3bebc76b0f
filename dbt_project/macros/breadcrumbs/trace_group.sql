{# The capsule of a group, as an aggregate: trace_group('trace', 'aggregate:by=country fn=sum(amount)'). #}
{% macro trace_group(trace, steps, consulted=[]) -%}
    {{ trace_capsule(
        trace_src_set([trace_collect('(' ~ trace ~ ').src_set')], consulted),
        trace_sql('concat', trace_collect('(' ~ trace ~ ').ops') ~ ', ' ~ trace_steps(steps))
    ) }}
{%- endmacro %}
