"""Holds the SQL that reads text as numbers and dates, applies a contract's rules, and says why a value does not fit."""
