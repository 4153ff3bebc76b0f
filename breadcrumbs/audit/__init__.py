"""Holds what looks back: replays, closes, drift, comparisons of two builds, and the impact of a snapshot."""
