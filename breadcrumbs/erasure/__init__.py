"""Holds what carries an erasure beyond history: into captures, replays and closes, and in search of other copies."""
