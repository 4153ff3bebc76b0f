"""The ways in which a generated model can depend on one number. In each text, `$m` is its name and `$n` the number."""

from dataclasses import dataclass, field

IDS = "(values (1), (2), (3)) as ids(id)"
PYTHON = "def model(dbt, session):\n    "
RAW_TABLE = f"create or replace table raw.$m as select id, $n as v, timestamp '2025-01-01' as loaded_at from {IDS}"
SCALED = """
{% materialization $m, default %}
  {% call statement('main') %}
    create or replace table {{ this }} as select * replace (v * $n as v) from ({{ sql }})
  {% endcall %}
  {% do adapter.commit() %}
  {{ return({'relations': [this.incorporate(type='table')]}) }}
{% endmaterialization %}"""


@dataclass(frozen=True)
class Style:
    """A model with the columns `id` and `v`, and what it needs elsewhere. Entries of YAML files are YAML text."""

    code: str
    macros: str = ""
    package_macros: str = ""
    files: dict[str, str] = field(default_factory=dict)
    properties: str = ""  # its entry under `models`
    source: str = ""  # an entry among the tables of the source `raw`
    variables: str = ""
    package_variables: str = ""
    project_config: str = ""  # its config in dbt_project.yml
    environment: dict[str, str] = field(default_factory=dict)
    raw_sql: str = ""  # run in the warehouse, by whoever loads it
    on_run_start: str = ""
    settings: str = ""  # of the engine, in the profile
    only_table: bool = False
    also_builds: str = ""  # another node that the number reaches


def select(value, config="", tail=""):
    return f"{{{{ config({config}) }}}} " * bool(config) + f"select id, {value} as v from {IDS}{tail}"


def macro(body, name="$m", arguments=""):
    return f"{{% macro {name}({arguments}) %}}{body}{{% endmacro %}}\n"


FROM_RAW = "select id, v from {{ source('raw', '$m') }}"
FROM_SEED = "select id, v from {{ ref('${m}_seed') }}"
STYLES = {
    "literal": Style(select("$n")),
    "macro": Style(select("{{ $m() }}"), macro("$n")),
    "nested_macro": Style(select("{{ $m() }}"), macro("{{ ${m}_in() }}") + macro("{{ return($n) }}", "${m}_in")),
    "executed_macro": Style(select("{% if execute %}{{ $m() }}{% else %}0{% endif %}"), macro("$n")),
    "passed_macro": Style(select("{{ ${m}_apply($m) }}"), macro("$n") + macro("{{ f() }}", "${m}_apply", "f")),
    "looked_up_macro": Style(select("{{ context['$m' ~ '_x']() }}"), macro("$n", "${m}_x")),
    "dispatched_macro": Style(
        select("{{ kit.$m() }}"),
        package_macros=macro("{{ adapter.dispatch('$m', 'kit')() }}")
        + macro("0", "default__$m")
        + macro("$n", "duckdb__$m"),
    ),
    "package_macro": Style(select("{{ kit.$m() }}"), package_macros=macro("$n")),
    "package_model": Style(
        "select id, v from {{ ref('kit', '${m}_in') }}",
        files={"kit/models/${m}_in.sql": select("{{ var('$m') }}", "materialized='table'")},
        package_variables="$m: $n",
        also_builds="${m}_in",
    ),
    "variable": Style(select("{{ var('$m') }}"), variables="$m: $n"),
    "computed_variable": Style(select("{{ var ('$m' ~ '_x') }}"), variables="${m}_x: $n"),
    "nested_variable": Style(select("{{ var('$m') }}"), variables="""{$m: "{{ var('${m}_in') }}", ${m}_in: $n}"""),
    "present_variable": Style(
        select("{% for n in range(9) if var.has_var('${m}_' ~ n) %}{{ n }}{% endfor %}"), variables="${m}_$n: 0"
    ),
    "environment": Style(select("{{ env_var('GENERATED_$m') }}"), environment={"GENERATED_$m": "$n"}),
    "computed_environment": Style(
        select("{{ env_var('GENERATED_' ~ this.name) if execute else 0 }}"), environment={"GENERATED_$m": "$n"}
    ),
    "meta": Style(select("{{ config.get('meta').factor }}"), properties="config: {meta: {factor: $n}}"),
    "project_meta": Style(select("{{ model.config.meta.get('factor') }}"), project_config="+meta: {factor: $n}"),
    "declared_columns": Style(
        select("{{ (model.columns | list | first or '0')[-1] }}"), properties="columns: [name: c$n]"
    ),
    "doc_block": Style(
        select("{{ model.description or 0 }}"),
        files={"models/$m.md": "{% docs $m %}$n{% enddocs %}"},
        properties="""description: "{{ doc('$m') }}" """,
    ),
    "alias": Style(select("{{ this.name[-1] }}"), properties="config: {alias: ${m}_$n}"),
    "hook": Style(select("0", "post_hook='update {{ this }} set v = $n'"), only_table=True),
    "hook_macro": Style(
        select("0", "post_hook='{{ $m(this) }}'"),
        macro("update {{ table }} set v = $n", arguments="table"),
        only_table=True,
    ),
    "hook_variable": Style(
        select("0"),
        project_config="""+post-hook: "update {{ this }} set v = {{ var('$m') }}" """,
        variables="$m: $n",
        only_table=True,
    ),
    "hook_reads": Style(
        select("0", "post_hook='update {{ this }} set v = (select max(v) from raw.$m)'"),
        source="name: $m",
        raw_sql=RAW_TABLE,
        only_table=True,
    ),
    "start_hook": Style(
        FROM_RAW,
        source="name: $m",
        raw_sql=RAW_TABLE.replace("$m", "${m}_behind"),
        on_run_start="create or replace table raw.$m as from raw.${m}_behind",
    ),
    "materialization": Style(select("1", "materialized='$m'"), SCALED, only_table=True),
    "seed": Style(FROM_SEED, files={"seeds/${m}_seed.csv": "id,v\n1,$n\n2,7\n"}, also_builds="${m}_seed"),
    "seed_header": Style(
        FROM_SEED, files={"seeds/${m}_seed.csv": "id,$header\n1,1,2,3,4\n2,5,6,7,8\n"}, also_builds="${m}_seed"
    ),
    "observed": Style(FROM_RAW, source="name: $m", raw_sql=RAW_TABLE),
    "loaded_at": Style(FROM_RAW, source="{name: $m, config: {loaded_at_field: loaded_at}}", raw_sql=RAW_TABLE),
    "identifier": Style(FROM_RAW, source="{name: $m, identifier: ${m}_$n}", raw_sql=RAW_TABLE.replace("$m", "${m}_$n")),
    "without_source": Style("select id, v from raw.$m", source="name: $m", raw_sql=RAW_TABLE),
    "run_query": Style(
        select("{{ run_query('select max(v) from raw.$m')[0][0] if execute else 0 }}"),
        source="name: $m",
        raw_sql=RAW_TABLE,
    ),
    "python": Style(PYTHON + f"return session.sql('{select('$n')}')", only_table=True),
    "python_source": Style(
        PYTHON + "return dbt.source('raw', '$m').df()[['id', 'v']]",
        source="name: $m",
        raw_sql=RAW_TABLE,
        only_table=True,
    ),
    "python_session": Style(
        PYTHON + "return session.sql('select id, v from raw.$m')", source="name: $m", raw_sql=RAW_TABLE, only_table=True
    ),
    "python_config": Style(
        PYTHON + "factor = dbt.config.get('factor')\n    " + f"return session.sql(f'{select('{factor}')}')",
        project_config="+factor: $n",
        only_table=True,
    ),
    # A view would take the zone of whoever reads it.
    "time_zone": Style(
        select("hour(timestamptz '2024-01-01 00:00:00+00')"), settings="TimeZone: Etc/GMT-$n", only_table=True
    ),
}
