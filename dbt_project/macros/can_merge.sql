{# Spark can merge only into Delta, and dbt cannot ask the server while it parses. #}
{% macro can_merge() %}
    {{ return(target.type != 'spark' or env_var('SPARK_FILE_FORMAT', 'parquet') == 'delta') }}
{% endmacro %}
