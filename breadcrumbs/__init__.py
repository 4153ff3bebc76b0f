"""The library: everything that does not need Dagster."""
