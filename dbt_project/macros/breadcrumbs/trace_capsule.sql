{# What the trace_* macros share. The numbers are the capsule's format, and match what automatic tracing writes. #}

{% macro trace_capsule(src_set, ops) -%}
    {#- Spark allows no subquery near a lambda, and `src_set` may hold one. -#}
    {%- set datasets = trace_sql('sorted_set', trace_sql('datasets', trace_sql('join', src_set, "'|'"))) -%}
    {%- set ops = trace_sql('with_steps', ops, trace_fold('steps')) -%}
    {%- set build = trace_struct({
        'run_id': trace_text(invocation_id),
        'code_ref': trace_text(env_var('BREADCRUMBS_CODE_REF', 'unversioned')),
        'version': trace_text(env_var('BREADCRUMBS_VERSION', 'unversioned')),
        'ts': "timestamp '" ~ run_started_at.strftime('%Y-%m-%d %H:%M:%S.%f') ~ "'",
    }) -%}
    {{ trace_struct({
        'src_set': src_set,
        'ops': ops,
        'prov_hash': trace_prov_hash(src_set),
        'build': build,
        'route': trace_sql('xor', trace_content_id('ops', ops), trace_content_id('datasets', datasets)),
    }) }}
{%- endmacro %}

{% macro trace_fold(ops) -%}
    {%- set size = trace_sql('size', ops) -%}
    {%- set weight = "case when e like 'earlier:%' then cast(substr(e, 9) as bigint) else 1 end" -%}
    {%- set older = trace_sql('total', trace_sql('transform', trace_sql('head', ops, size ~ ' - 64'), weight)) -%}
    {%- set count = trace_sql('array', "concat('earlier:', least(" ~ older ~ ', 1000000000000000))') -%}
    case when {{ size }} <= 64 then {{ ops }} else {{ trace_sql('concat', count ~ ', ' ~ trace_sql('tail', ops, 64)) }} end
{%- endmacro %}

{% macro trace_prov_hash(src_set) -%}
    {{ trace_sql('sha256', trace_sql('join', src_set, "'|'")) }}
{%- endmacro %}

{% macro trace_content_id(kind, texts) -%}
    {%- set content = "'" ~ kind ~ ":' || " ~ trace_sql('join', texts, 'chr(31)') -%}
    {{ trace_sql('from_hex', 'substr(' ~ trace_sql('sha256', content) ~ ', 1, 15)') }}
{%- endmacro %}

{% macro trace_steps(steps) -%}
    {%- set entries = [] -%}
    {%- for step in trace_list(steps) -%}
        {%- set entry = modules.re.sub('[\x00-\x1f]', ' ', step) -%}
        {%- set cut = trace_text(entry[:149] ~ '...') ~ ' || substr(' ~ trace_sql('sha256', trace_text(entry)) ~ ', 1, 8)' -%}
        {%- do entries.append(trace_text(entry) if entry | length <= 160 else cut) -%}
    {%- endfor -%}
    {{ trace_sql('texts', trace_sql('array', entries | join(', '))) }}
{%- endmacro %}

{% macro trace_src_set(sets, consulted) -%}
    {%- set merged = sets + [] -%}
    {%- for relation in consulted -%}
        {%- do merged.append('(select ' ~ trace_collect('(searched.trace).src_set') ~ ' from ' ~ relation ~ ' as searched)') -%}
    {%- endfor -%}
    {{ trace_sql('sorted_set', trace_sql('concat', merged | join(', '))) }}
{%- endmacro %}

{# Each different array of a group once, in sorted order, end to end. #}
{% macro trace_collect(arrays) -%}
    coalesce({{ trace_sql('merged', arrays) }}, {{ trace_steps([]) }})
{%- endmacro %}

{% macro trace_member(trace, name) -%}
    coalesce(({{ trace }}).{{ name }}, {{ trace_steps([]) }})
{%- endmacro %}

{% macro trace_list(one_or_many) -%}
    {{ return([one_or_many] if one_or_many is string else one_or_many | list) }}
{%- endmacro %}
