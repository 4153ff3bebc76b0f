"""The ledger: append-only tables that say what was delivered, decided and built."""
