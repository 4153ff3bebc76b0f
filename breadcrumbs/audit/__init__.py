"""Looking back: replays, closes, comparisons, and what a snapshot did."""
