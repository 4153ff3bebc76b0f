"""Spark and Delta: the connection, the translation of our SQL, and a local server. Databricks builds on these."""
