{# Fails for capsules whose tags are not sorted and unique, or whose hash is not that of their tags. #}
{% test trace_hash_matches(model, column_name='trace') %}
    with capsules as (
        select distinct ({{ column_name }}).src_set as src_set, ({{ column_name }}).prov_hash as prov_hash
        from {{ model }}
        where {{ column_name }} is distinct from null
    )

    select *
    from capsules
    where src_set is distinct from {{ trace_sql('sorted_set', 'src_set') }}
        or prov_hash is distinct from {{ trace_prov_hash('src_set') }}
{% endtest %}
