"""How two sets of rows differ: a table before and after a build, or a model and its full refresh."""
