"""Dagster resources: the warehouse, dbt and the IO manager. Installed as `breadcrumb_resources`."""
