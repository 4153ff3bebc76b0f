{#
    Whether two runs used the same snapshots: a row for each `prov_hash`, with each run's count of rows. `other` is
    where the second run's rows are, if that is another relation.
#}
{% macro equivalence_check(relation, run_a, run_b, other=none, trace='trace') -%}
    with stamped as (
        select ({{ trace }}).prov_hash as prov_hash, 1 as in_a, 0 as in_b
        from {{ relation }} where ({{ trace }}).build.run_id = {{ trace_text(run_a) }}
        union all
        select ({{ trace }}).prov_hash, 0, 1
        from {{ other or relation }} where ({{ trace }}).build.run_id = {{ trace_text(run_b) }}
    )

    select prov_hash, sum(in_a) as rows_a, sum(in_b) as rows_b, sum(in_a) > 0 and sum(in_b) > 0 as in_both
    from stamped
    group by prov_hash
{%- endmacro %}
