"""Runs a build: pins the sources, then skips, patches or rebuilds each model, and keeps the ledger true.

`plan.py` forecasts a run, and `execute.py` carries it out. For each model `decide.py` chooses, and `nodes` acts.
"""
