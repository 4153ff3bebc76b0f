"""Says what each relation is now: where it is, its build, tags and steps, and the code and rows that it has.

Nothing here builds a model. Runs, lineage, audit, explanation and the explorer all ask it.
"""
