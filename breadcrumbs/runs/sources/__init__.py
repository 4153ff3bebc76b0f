"""How one run reads its sources: pinned, observed, captured or at a version."""
