wholesaler:
  target: duckdb
  outputs:
    duckdb:
      type: duckdb
      path: warehouse.duckdb
      threads: 2
    # Start a local server with `breadcrumbs spark`, or point this at a cluster.
    spark:
      type: spark
      method: thrift
      host: "{{ env_var('SPARK_THRIFT_HOST', '127.0.0.1') }}"
      port: "{{ env_var('SPARK_THRIFT_PORT', '10000') | as_number }}"
      schema: wholesaler
      threads: 2
    postgres:
      type: postgres
      host: "{{ env_var('PGHOST', '127.0.0.1') }}"
      port: "{{ env_var('PGPORT', '5432') | as_number }}"
      user: "{{ env_var('PGUSER') }}"
      password: "{{ env_var('PGPASSWORD', '') }}"
      dbname: "{{ env_var('PGDATABASE') }}"
      schema: wholesaler
      threads: 2
    databricks:
      type: databricks
      host: "{{ env_var('DATABRICKS_HOST') }}"
      http_path: "{{ env_var('DATABRICKS_HTTP_PATH') }}"
      token: "{{ env_var('DATABRICKS_TOKEN') }}"
      catalog: "{{ env_var('DATABRICKS_CATALOG', 'main') }}"
      schema: wholesaler
      threads: 4
