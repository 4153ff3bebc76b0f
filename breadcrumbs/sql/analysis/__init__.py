"""Pure functions over a query's steps: the columns that it reads, its keys, and how a change moves through it.

Nothing here reads a warehouse or the ledger.
"""
