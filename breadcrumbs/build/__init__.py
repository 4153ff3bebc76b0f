"""Building models: pinning sources, choosing what to recompute, stamping capsules and keeping the ledger true."""
