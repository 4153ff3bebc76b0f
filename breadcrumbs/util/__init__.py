"""Holds small parts that know nothing of dbt or the ledger: time, hashes, files, JSON, CSV and secrets."""
