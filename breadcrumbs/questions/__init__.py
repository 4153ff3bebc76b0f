"""Says why a cell differs between two sides.

The work is done in the engine, in scratch tables that last until the connection closes, so a result's rows are read
while it is open.
"""
