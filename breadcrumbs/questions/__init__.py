"""The auditor's questions: why a cell changed, why a row is missing, and where a source row went.

The work is done in the engine, in scratch tables that last until the connection closes, so a result's rows are read
while it is open.
"""
