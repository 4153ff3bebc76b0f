"""PostgreSQL: its connection, the translation of our SQL, its locks, and what hangs on its tables."""
