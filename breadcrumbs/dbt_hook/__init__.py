"""What runs inside dbt. Only this package knows dbt's internals."""
