{# How each engine spells the few functions that the capsule needs. #}

{% macro trace_sql(name) -%}
    {%- set pieces = adapter.dispatch('trace_spellings')()[name].split('?') -%}
    {%- for piece in pieces -%}{{ piece }}{{ varargs[loop.index0] if not loop.last }}{%- endfor -%}
{%- endmacro %}

{% macro default__trace_spellings() -%}
    {{ return({
        'array': '[?]',
        'texts': 'cast(? as varchar[])',
        'first': '?[1]',
        'size': 'len(?)',
        'head': 'list_slice(?, 1, ?)',
        'tail': 'list_slice(?, -?, -1)',
        'concat': 'list_concat(?)',
        'sorted_set': 'list_sort(list_distinct(?))',
        'transform': 'list_transform(?, lambda e: ?)',
        'let': 'list_transform(?, lambda ?: ?)',
        'datasets': "regexp_extract_all(?, '([^|]+)@', 1)",
        'total': 'list_sum(?)',
        'join': "coalesce(array_to_string(?, ?), '')",
        'sha256': 'sha256(?)',
        'from_hex': "cast('0x' || ? as bigint)",
        'xor': 'xor(?, ?)',
        'collect': 'list(distinct ?)',
        'struct': '{?}',
        'member': '?: ?',
    }) }}
{%- endmacro %}

{% macro spark__trace_spellings() -%}
    {{ return({
        'array': 'array(?)',
        'texts': 'cast(? as array<string>)',
        'first': '?[0]',
        'size': 'size(?)',
        'head': 'slice(?, 1, ?)',
        'tail': 'reverse(slice(reverse(?), 1, ?))',
        'concat': 'concat(?)',
        'sorted_set': 'sort_array(array_distinct(?))',
        'transform': 'transform(?, e -> ?)',
        'let': 'transform(?, ? -> ?)',
        'datasets': "regexp_extract_all(?, '([^|]+)@', 1)",
        'total': 'aggregate(?, cast(0 as bigint), (total, n) -> total + n)',
        'join': 'array_join(?, ?)',
        'sha256': 'sha2(?, 256)',
        'from_hex': 'cast(conv(?, 16, 10) as bigint)',
        'xor': '(? ^ ?)',
        'collect': 'collect_set(?)',
        'struct': 'named_struct(?)',
        'member': '?, ?',
    }) }}
{%- endmacro %}

{% macro trace_struct(members) -%}
    {%- set written = [] -%}
    {%- for name, value in members.items() -%}
        {%- do written.append(trace_sql('member', trace_text(name), value)) -%}
    {%- endfor -%}
    {{ trace_sql('struct', written | join(', ')) }}
{%- endmacro %}

{% macro trace_text(value) -%}
    {{ return(adapter.dispatch('trace_text')(value | string)) }}
{%- endmacro %}

{% macro default__trace_text(value) -%}
    '{{ value.replace("'", "''") }}'
{%- endmacro %}

{% macro spark__trace_text(value) -%}
    '{{ value.replace("\\", "\\\\").replace("'", "\\'") }}'
{%- endmacro %}
