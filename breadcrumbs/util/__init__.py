"""Small parts that know nothing of dbt, SQL or the ledger: time, hashes, files, JSON, CSV and secrets."""
