"""Building or testing one node, once the run has decided what to do with it."""
