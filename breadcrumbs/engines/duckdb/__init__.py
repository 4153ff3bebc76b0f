"""DuckDB: the warehouse in a file, and a locked-down one for SQL from outside."""
