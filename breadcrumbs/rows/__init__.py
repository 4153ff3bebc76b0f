"""The query engine under every answer: which rows of a step's inputs fed which of its rows.

It takes steps and a warehouse. What the ledger says of each table is in `recorded`.
"""
