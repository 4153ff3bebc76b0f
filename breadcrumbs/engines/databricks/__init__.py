"""Databricks: its login, its APIs, and where it differs from Spark."""
