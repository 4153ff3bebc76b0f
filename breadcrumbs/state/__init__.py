"""What is stored about a project: the ledger, each dataset's history, and what each relation is now."""
