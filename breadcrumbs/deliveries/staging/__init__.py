"""Puts a file's records where the engine can scan them as text, under the contract's names."""
