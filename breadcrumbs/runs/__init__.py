"""Runs a release: pins the sources, then skips, patches or rebuilds each model, and keeps the ledger true.

`release.py` is the way in, and `session.py` holds a run's state. For each model `decide.py` chooses, and `nodes` acts.
"""
