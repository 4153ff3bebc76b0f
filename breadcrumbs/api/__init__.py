"""The Python interface: a method of `Project` for each command that reads or closes, and the results that they give.

`run` imports the modules with methods, so those import what they use inside each method.
"""
