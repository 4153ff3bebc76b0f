"""What runs inside dbt. Only this package imports dbt, or knows its internals."""
