"""Carrying an erasure beyond history: into replays and closes, and in search of every other copy."""
