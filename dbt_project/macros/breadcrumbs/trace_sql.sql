{# How each engine spells the few functions that the capsule needs. #}

{% macro trace_sql(name) -%}
    {%- set pieces = adapter.dispatch('trace_spellings')()[name].split('?') -%}
    {%- for piece in pieces -%}{{ piece }}{{ varargs[loop.index0] if not loop.last }}{%- endfor -%}
{%- endmacro %}

{% macro default__trace_spellings() -%}
    {{ return({
        'array': '[?]',
        'texts': 'cast(? as varchar[])',
        'size': 'len(?)',
        'head': 'list_slice(?, 1, ?)',
        'tail': 'list_slice(?, -?, -1)',
        'concat': 'list_concat(?)',
        'sorted_set': 'list_sort(list_distinct(?))',
        'transform': 'list_transform(?, lambda e: ?)',
        'with_steps': 'list_transform([?], lambda steps: ?)[1]',
        'merged': 'flatten(list_sort(list_distinct(list(distinct ?))))',
        'dataset': "regexp_extract(?, '^(.*)@', 1)",
        'contains': 'array_contains(?, ?)',
        'datasets': "regexp_extract_all(?, '([^|]+)@', 1)",
        'total': 'list_sum(?)',
        'join': "coalesce(array_to_string(?, ?), '')",
        'sha256': 'sha256(?)',
        'from_hex': "cast('0x' || ? as bigint)",
        'xor': 'xor(?, ?)',
        'struct': '{?}',
        'member': '?: ?',
    }) }}
{%- endmacro %}

{% macro spark__trace_spellings() -%}
    {{ return({
        'array': 'array(?)',
        'texts': 'cast(? as array<string>)',
        'size': 'size(?)',
        'head': 'slice(?, 1, ?)',
        'tail': 'reverse(slice(reverse(?), 1, ?))',
        'concat': 'concat(?)',
        'sorted_set': 'sort_array(array_distinct(?))',
        'transform': 'transform(?, e -> ?)',
        'with_steps': 'transform(array(?), steps -> ?)[0]',
        'merged': 'flatten(sort_array(array_distinct(collect_set(?))))',
        'dataset': "regexp_extract(?, '^(.*)@', 1)",
        'contains': 'array_contains(?, ?)',
        'datasets': "regexp_extract_all(?, '([^|]+)@', 1)",
        'total': 'aggregate(?, cast(0 as bigint), (total, n) -> total + n)',
        'join': 'array_join(?, ?)',
        'sha256': 'sha2(?, 256)',
        'from_hex': 'cast(conv(?, 16, 10) as bigint)',
        'xor': '(? ^ ?)',
        'struct': 'named_struct(?)',
        'member': '?, ?',
    }) }}
{%- endmacro %}

{% macro postgres__trace_spellings() -%}
    {{ return({
        'array': 'array[?]',
        'texts': 'cast(? as text[])',
        'size': 'cardinality(?)',
        'head': '(?)[1:?]',
        'tail': '(select a[cardinality(a) - n + 1:] from (select ? as a, ? as n) as s)',
        'concat': 'array(select e from json_each(to_json(row(?))) with ordinality as part (k, v, n), '
            ~ 'json_array_elements_text(v) with ordinality as item (e, m) order by n, m)',
        'sorted_set': 'array(select distinct e collate "C" from unnest(?) as e order by 1)',
        'transform': 'array(select r from unnest(?) as e, lateral (select ? as r) as l)',
        'with_steps': '(select r from (select ? as steps) as s, lateral (select ? as r) as l)',
        'merged': 'array(select e from (select cast(p as text[]) collate "C" as path from '
            ~ 'unnest(array_agg(distinct cast(? as text))) as p) as paths, '
            ~ 'unnest(path) with ordinality as item (e, n) order by path, n)',
        'dataset': "substring(? from '^(.*)@')",
        'contains': '(? @> array[?])',
        'datasets': "array(select m[1] from regexp_matches(?, '([^|]+)@', 'g') as m)",
        'total': '(select sum(e) from unnest(?) as e)',
        'join': 'array_to_string(?, ?)',
        'sha256': "encode(sha256(convert_to(?, 'UTF8')), 'hex')",
        'from_hex': "cast(cast('x0' || ? as bit(64)) as bigint)",
        'xor': '(? # ?)',
    }) }}
{%- endmacro %}

{% macro trace_struct(members) -%}
    {{ return(adapter.dispatch('trace_struct')(members)) }}
{%- endmacro %}

{% macro postgres__trace_struct(members) -%}
    cast(row({{ members.values() | join(', ') }}) as breadcrumbs.{{ 'capsule' if 'src_set' in members else 'build' }})
{%- endmacro %}

{% macro default__trace_struct(members) -%}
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
