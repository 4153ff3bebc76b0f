"""Each table's SQL and rows as a run left them, and the gaps where those cannot be had or trusted."""
